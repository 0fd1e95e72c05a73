#pragma once

#include <span>

#include "kv/store/cluster_pipeliner.h"

namespace pippin::kv {

class TransactionAttempt;

/// The interface through which a protocol server uses the store. A server needs only this and
/// `Store`.
///
/// One fiber creates a session for a batch of one client's commands. A session adds three things to
/// `Store`:
///  - Commands that were announced with `announce` share their round trips.
///  - Every call works both on its own and inside `atomically`.
///  - Values are passed as views, with their versions and absolute expiry times.
///
/// Every call parks, and ignores the caller's deadline. Callbacks must not park, unless the call's
/// comment allows it.
class StoreSession {
 public:
  using Step = Pipeliner::Step;
  using Use = Pipeliner::Use;

  /// Receives a key, and a view that may have only the start of the key's value.
  using Visit = FunctionRef<void(std::string_view key, const ValueView& outline)>;

  /// What `WATCH` remembers of a key.
  struct Mark {
    std::uint64_t version = kAbsent;
    std::uint64_t erasure_stamp = 0;  ///< Set only if the key is absent.
  };

  /// How many commands `announce` takes at once.
  static constexpr std::size_t kMostSteps = Pipeliner::kMostSteps;
  static constexpr std::size_t kLongestPut = Pipeliner::kLongestPut;

  /// Any number below this is a valid cursor for `visit_some`.
  static constexpr std::uint64_t kCursorPlaces = Position::kPlaces;

  /// `most_written` bounds the size of the values that one transaction writes.
  StoreSession(const Store& store, std::size_t most_written)
      : backend_{backend_of(store)}, most_written_{most_written} {}
  explicit StoreSession(Backend& backend) : backend_{backend}, most_written_{SIZE_MAX} {}

  /// Whether puts that keep their order cost no more round trips than puts that do not.
  static bool has_cheap_order(Backend& backend);

  /// Announces the next commands. Call `turn_to` before each of them, in order.
  ///
  /// A run of gets and puts is carried out at the turn of its first command, and each command then
  /// only collects its result. So a command that is announced as `Use::kPut` must call `set` with
  /// the step's arguments and make no other call, and one announced as `Use::kGet` must not write.
  void announce(std::span<const Step> steps);

  [[gnu::always_inline]] void turn_to(std::size_t step) {
    if (step >= run_end_ && step >= next_run_) start_run(step);
    turn_ = step < run_end_ ? step : kNoTurn;
  }

  /// Whether the command has already been carried out, so that the caller must not stop before it.
  bool is_done(std::size_t step) const { return step < run_end_; }

  /// Calls `take` with the key's `ValueView`.
  template <class Take>
  void get(std::string_view key, Take take) {
    const std::size_t step = std::exchange(turn_, kNoTurn);
    if (step == kNoTurn || !same_text(steps_[step].key, key)) return look(key, take);
    take(result_of(step));
  }

  /// Reads all the keys atomically. After a conflict, the calls of `take` may start again from the
  /// first key.
  void get_together(std::span<const std::string_view> keys,
                    FunctionRef<void(std::size_t index, const ValueView&)> take);

  void set(std::string_view key, std::string_view value, Expiry expiry);
  void set_in_order(const Store::Pairs& pairs, Expiry expiry);
  bool erase(std::string_view key);

  /// `revise` may be called more than once.
  void modify(std::string_view key, Revise revise);

  /// Runs `work` as a transaction, and repeats it until all that it does through this session takes
  /// effect atomically. `work` may park. `keys` are the keys that it is expected to write.
  void atomically(std::span<const std::string_view> keys, FunctionRef<void()> work);

  Mark mark(std::string_view key);

  /// Inside `atomically`: whether nobody has written the key since it was marked.
  bool is_unchanged(std::string_view key, const Mark& mark);

  /// Erases the keys, and returns how many were present. They are erased atomically, unless the
  /// node is too full for a transaction.
  std::size_t erase_all(std::span<const std::string_view> keys);

  /// Visits about `count` keys from `cursor` on, and returns the next cursor. Start with cursor 0;
  /// a result of 0 means that the scan is complete. `visit` may park.
  std::uint64_t visit_some(std::uint64_t cursor, std::size_t count, Visit visit);

  /// Visits every key. Inside `atomically`, it sees what the transaction has written.
  void visit_all(Visit visit);

  /// Erases the keys that `is_doomed` picks. It is atomic only inside `atomically`.
  void erase_if(FunctionRef<bool(std::string_view key)> is_doomed);

  /// For long work: lets other fibers run, and throws if the runtime is stopping.
  void yield_or_stop();

  /// The store's time of day. Never parks.
  Expiry now() const { return backend_.clock().now_ms(); }

  /// About how many bytes the records and indexes take.
  std::uint64_t used_memory() { return backend_.used_memory(); }

 private:
  static constexpr std::size_t kNoTurn = SIZE_MAX;

  void start_run(std::size_t first);
  std::size_t length_of_run(std::size_t first) const;
  /// Makes the rest of a run of gets be read again, after the current command has written.
  void interrupt_run();

  ValueView result_of(std::size_t step) const {
    if (!pipeliner_) return cluster_pipeliner_.result_of(step - run_start_);
    pipeliner_->check(step - run_start_);
    return pipeliner_->view(step - run_start_);
  }

  void look(std::string_view key, FunctionRef<void(const ValueView&)> take);
  void write_in_transaction(std::string_view key, std::string_view value, Expiry expiry);
  bool perform(Write write);

  Backend& backend_;
  std::size_t most_written_;
  ClientRef client_;  // Keeps the client that `pipeliner_` belongs to alive.
  Pool<Pipeliner>::Loan pipeliner_;
  ClusterPipeliner cluster_pipeliner_{backend_};  // Serves if there is no `pipeliner_`.
  std::span<const Step> steps_;
  std::size_t run_start_ = 0;  // The steps from here to `run_end_` have been carried out together.
  std::size_t run_end_ = 0;
  std::size_t next_run_ = 0;  // The steps before this one start no run.
  std::size_t longest_run_ = kMostSteps;
  std::size_t rest_after_failure_ = 1;
  std::size_t turn_ = kNoTurn;  // The current step, until its result has been collected.
  TransactionAttempt* attempt_ = nullptr;
};

}  // namespace pippin::kv
