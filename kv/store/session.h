#pragma once

#include <span>

#include "kv/node/prefetcher.h"

namespace pippin::kv {

class TransactionAttempt;

/// The store as a protocol server uses it, and all that a server needs of it beside `Store`.
///
/// One fiber makes one session for a run of one client's commands. It adds three things to `Store`:
/// commands that were announced share their round trips; every call works both alone and inside
/// `atomically`; and values are shown in place, with their versions and absolute expiry times.
///
/// Every call parks, and takes no notice of the caller's deadline. The functions that the calls are
/// given must not park, unless they say so.
class StoreSession {
 public:
  using Step = Prefetcher::Step;
  using Use = Prefetcher::Use;

  /// Is shown a key, and at most the start of its value.
  using Visit = FunctionRef<void(std::string_view key, const ValueView& outline)>;

  /// What `WATCH` remembers of a key.
  struct Mark {
    std::uint64_t version = kAbsent;
    std::uint64_t erasure_stamp = 0;  ///< If the key is absent.
  };

  /// How many commands `prefetch` takes at once.
  static constexpr std::size_t kMostSteps = Prefetcher::kMostSteps;

  /// Any number below this is a cursor at some place of the store.
  static constexpr std::uint64_t kCursorPlaces = Position::kPlaces;

  /// `most_written` bounds the size of the values that one transaction writes.
  StoreSession(const Store& store, std::size_t most_written);

  /// Announces the next commands. Call `turn_to` before each of them.
  void prefetch(std::span<const Step> steps);
  void turn_to(std::size_t step) {
    if (prefetcher_) step_ = &steps_[step];
  }

  /// Calls `take` with what the key holds.
  template <class Take>
  void get(std::string_view key, Take take) {
    if (const std::optional<std::size_t> step = prefetched(key, Use::kRead);
        step && prefetcher_->confirm(*step) != *step) {
      return take(prefetcher_->view(*step));
    }
    look(key, take);
  }

  /// Reads all keys at one moment. It may start again from the first.
  void get_together(std::span<const std::string_view> keys,
                    FunctionRef<void(std::size_t index, const ValueView&)> take);

  void set(std::string_view key, std::string_view value, Expiry expiry);
  bool erase(std::string_view key);

  /// `revise` may be called more than once.
  void modify(std::string_view key, Revise revise);

  /// Calls `work`, which may park, until all that it does in this session takes effect at one
  /// moment. `keys` are those that it is expected to write.
  void atomically(std::span<const std::string_view> keys, FunctionRef<void()> work);

  Mark mark(std::string_view key);

  /// Inside `atomically`: whether nobody has written the key since it was marked.
  bool is_unchanged(std::string_view key, const Mark& mark);

  /// Returns how many were present. They go at one moment, unless the node is too full for that.
  std::size_t erase_all(std::span<const std::string_view> keys);

  /// Visits about `count` keys from `cursor` on, and returns the next cursor. The first cursor and
  /// the last are 0. `visit` may park.
  std::uint64_t visit_some(std::uint64_t cursor, std::size_t count, Visit visit);

  /// Visits every key. Inside `atomically`, it sees what the transaction has written.
  void visit_all(Visit visit);

  /// Erases the keys that `is_doomed` picks. It is atomic only inside `atomically`.
  void erase_if(FunctionRef<bool(std::string_view key)> is_doomed);

  /// For long work: lets other fibers run, and throws if the runtime is stopping.
  void give_way();

  /// The store's time of day. Never parks.
  Expiry now() const { return backend_.clock().now_ms(); }

  /// About how many bytes the records and indexes take.
  std::uint64_t used_memory() { return backend_.used_memory(); }

 private:
  /// The present command's step, once, if it was announced as this use of this key.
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
  ClientRef client_;  // The one that `prefetcher_` belongs to.
  Pool<Prefetcher>::Loan prefetcher_;
  std::span<const Step> steps_;
  const Step* step_ = nullptr;
  TransactionAttempt* attempt_ = nullptr;
};

}  // namespace pippin::kv
