#pragma once

#include <span>

#include "kv/node/prefetcher.h"

namespace pippin::kv {

class TransactionAttempt;

/// The interface through which a protocol server uses the store. A server needs only this and
/// `Store`.
///
/// One fiber creates a session for a batch of one client's commands. A session adds three things to
/// `Store`:
///  - Commands that were announced with `prefetch` share their round trips.
///  - Every call works both on its own and inside `atomically`.
///  - Values are passed as views, with their versions and absolute expiry times.
///
/// Every call parks, and ignores the caller's deadline. Callbacks must not park, unless the call's
/// comment allows it.
class StoreSession {
 public:
  using Step = Prefetcher::Step;
  using Use = Prefetcher::Use;

  /// Receives a key, and a view that may have only the start of the key's value.
  using Visit = FunctionRef<void(std::string_view key, const ValueView& outline)>;

  /// What `WATCH` remembers of a key.
  struct Mark {
    std::uint64_t version = kAbsent;
    std::uint64_t erasure_stamp = 0;  ///< Set only if the key is absent.
  };

  /// How many commands `prefetch` takes at once.
  static constexpr std::size_t kMostSteps = Prefetcher::kMostSteps;

  /// Any number below this is a valid cursor for `visit_some`.
  static constexpr std::uint64_t kCursorPlaces = Position::kPlaces;

  /// `most_written` bounds the size of the values that one transaction writes.
  StoreSession(const Store& store, std::size_t most_written);

  /// Announces the next commands. Call `turn_to` before each of them.
  void prefetch(std::span<const Step> steps);
  void turn_to(std::size_t step) {
    if (prefetcher_) step_ = &steps_[step];
  }

  /// Calls `take` with the key's `ValueView`.
  template <class Take>
  void get(std::string_view key, Take take) {
    if (const std::optional<std::size_t> step = prefetched(key, Use::kRead);
        step && prefetcher_->confirm(*step) != *step) {
      return take(prefetcher_->view(*step));
    }
    look(key, take);
  }

  /// Reads all the keys atomically. After a conflict, the calls of `take` may start again from the
  /// first key.
  void get_together(std::span<const std::string_view> keys,
                    FunctionRef<void(std::size_t index, const ValueView&)> take);

  void set(std::string_view key, std::string_view value, Expiry expiry);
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
  /// Returns the index of the current command's step, if the step was announced with this key and
  /// this use. Only the first call after `turn_to` can return it.
  [[gnu::always_inline]] std::optional<std::size_t> prefetched(std::string_view key, Use use) {
    const Step* const step = std::exchange(step_, nullptr);
    if (step == nullptr || step->use != use || !same_text(step->key, key)) return std::nullopt;
    return step - steps_.data();
  }

  void look(std::string_view key, FunctionRef<void(const ValueView&)> take);
  void write_in_transaction(std::string_view key, std::string_view value, Expiry expiry);
  bool perform(Write write);

  Backend& backend_;
  std::size_t most_written_;
  ClientRef client_;  // Keeps the client that `prefetcher_` belongs to alive.
  Pool<Prefetcher>::Loan prefetcher_;
  std::span<const Step> steps_;
  const Step* step_ = nullptr;
  TransactionAttempt* attempt_ = nullptr;
};

}  // namespace pippin::kv
