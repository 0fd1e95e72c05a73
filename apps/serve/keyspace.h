#pragma once

#include "apps/serve/entry.h"
#include "base/pool.h"
#include "kv/lookahead.h"

namespace pippin::kv {
class TransactionRun;
}

namespace pippin::serve {

/// The store as one fiber's commands see it, whether they run alone or inside a transaction. Keys
/// are those of the store. Every call parks, and none of the functions that they are given may.
class Keyspace {
 public:
  using Step = kv::Lookahead::Step;

  /// May run more than once. `next` starts empty, and must be wrapped.
  using Revise = FunctionRef<Revision(const Entry& old, std::string& next, Expiry& expiry)>;

  /// Is given an outline, and may park.
  using Visit = FunctionRef<void(std::string_view stored, const Entry& entry)>;

  /// `most_written` bounds the values of a transaction.
  Keyspace(kv::Share& share, std::size_t most_written)
      : share_{share}, most_written_{most_written} {}

  /// Announces the next commands. Each is then begun with `turn_to`.
  void foresee(std::span<const Step> steps);
  void turn_to(std::size_t step) {
    if (ahead_) step_ = &steps_[step];
  }

  template <class Take>
  void read(std::string_view key, Take take) {
    if (const std::optional<std::size_t> step = foreseen(key, kv::Lookahead::Use::kRead);
        step && ahead_->confirm(*step) != *step) {
      return take(Entry::of(ahead_->holding(*step)));
    }
    look(key, [&](const kv::Holding& holding) { take(Entry::of(holding)); });
  }

  /// Reads all at one moment. It may start again from the first.
  void read_together(std::span<const std::string_view> keys,
                     FunctionRef<void(std::size_t index, const Entry&)> take);

  void put(std::string_view key, std::string_view value, const Envelope& envelope, Expiry expiry);
  bool erase(std::string_view key);
  void revise(std::string_view key, Revise revise);

  /// Calls `work`, which may park, until all that it does here takes effect at one moment. `keys`
  /// are those that it is expected to write.
  void atomically(std::span<const std::string_view> keys, FunctionRef<void()> work);

  /// What `WATCH` remembers of a key.
  struct Mark {
    std::uint64_t version = kv::kAbsent;
    std::uint64_t erasure_stamp = 0;  ///< If it is absent.
  };

  Mark mark(std::string_view key);

  /// Inside `atomically`: whether nobody has written the key since.
  bool is_unchanged(std::string_view key, const Mark& mark);

  /// Returns how many were present. They go at one moment, unless the node is too full for that.
  std::size_t erase_all(std::span<const std::string_view> keys);

  /// Visits about `count` keys from `cursor` on, and returns the next cursor. Both ends are 0.
  std::uint64_t scan(std::uint64_t cursor, std::size_t count, Visit visit);

  /// As a whole scan; and inside `atomically`, it sees what that has written.
  void for_each(Visit visit);

  /// Erases the keys of one database, or with none, of all. It is not atomic by itself.
  void flush(std::optional<unsigned> database);

  /// For long work: lets other fibers run, and throws if the server is stopping.
  void give_way();

  Expiry now() const { return share_.clock().now_ms(); }

 private:
  /// The present command's step, once, if it was announced as this use of this key.
  [[gnu::always_inline]] std::optional<std::size_t> foreseen(std::string_view key,
                                                             kv::Lookahead::Use use) {
    const Step* const step = std::exchange(step_, nullptr);
    if (step == nullptr || step->use != use || !same_text(step->key, key)) return std::nullopt;
    return step - steps_.data();
  }

  void look(std::string_view key, FunctionRef<void(const kv::Holding&)> take);
  void put_wrapped(std::string_view key, std::string_view stored, Expiry expiry);
  void write_in_run(std::string_view key, std::string_view stored, Expiry expiry);
  bool perform(kv::Write write);

  kv::Share& share_;
  std::size_t most_written_;
  kv::Client::Use client_;  // The one that `ahead_` belongs to.
  Pool<kv::Lookahead>::Loan ahead_;
  std::span<const Step> steps_;
  const Step* step_ = nullptr;
  kv::TransactionRun* run_ = nullptr;
};

}  // namespace pippin::serve
