#pragma once

#include <map>
#include <memory>

#include "kv/txn/locker.h"

namespace pippin::kv {

class Backend;

/// One run of a transaction's function.
///
/// It reads without holding, and keeps its writes to itself. To commit, it holds the keys that it
/// writes, checks that all it has read is still so, and decides by one CAS. It takes effect when it
/// holds the last of them. It never waits for a key while it holds another out of order, so there
/// is no deadlock. A run that comes after several failures holds its keys from the start.
class TransactionAttempt : public std::enable_shared_from_this<TransactionAttempt> {
 public:
  /// Calls `fn` in one run after another, until one counts.
  static void repeat(Backend& backend, const Keys& keys, FunctionRef<void(Transaction&)> fn);

  /// `reserve` is what the last run could use.
  TransactionAttempt(Backend& backend, unsigned failures, Reserve reserve);

  static TransactionAttempt& of(Transaction& transaction) { return transaction.attempt_; }

  // As for `Transaction`.
  std::optional<std::string> get(std::string_view key);
  void fetch(const Keys& keys);
  void write(std::string_view key, std::optional<std::string_view> value, Ttl ttl);

  /// Its value lasts until the key is written. The version is that from before the run.
  ValueView look(std::string_view key);
  void write_until(std::string_view key, std::optional<std::string_view> value, Expiry expiry);

  /// As `Backend::erasure_stamp`. The run counts only if that is still the same when it takes
  /// effect.
  std::uint64_t erasure_stamp(std::string_view key);

  /// The size of the values that it would commit.
  std::size_t written_bytes() const { return written_bytes_; }

  /// Those that it has read, written, or been told of.
  std::vector<std::string> keys() const;

 private:
  /// What earlier runs tell of a key.
  enum class ExpectedAccess : std::uint8_t { kRead, kWritten };
  using ExpectedAccesses = std::map<std::string, ExpectedAccess, std::less<>>;

  struct Access {
    std::optional<std::uint64_t> version;  ///< If it was fetched.
    std::optional<std::string> value;      ///< As the run now sees it.
    Expiry expiry = 0;
    bool is_touched = false;  ///< By the function. Only those count towards the limit.
    bool is_read = false;     ///< By the function, and not only in case it would.
    bool is_written = false;
    std::optional<std::uint32_t> hold;
    std::optional<std::uint64_t> erasure_stamp;
  };
  using Accesses = std::map<std::string, Access, std::less<>>;
  using Entry = Accesses::value_type;

  /// Returns whether the run counts.
  bool play(const ExpectedAccesses& expected_accesses, FunctionRef<void(Transaction&)> fn);

  /// Does work that parks and cannot be unwound; on an errand, if the caller has a deadline.
  template <class Work>
  void step(bool commits, Work work);

  /// About what it needs of the heap to commit.
  std::size_t size_in_heap() const;

  Entry& entry_of(std::string_view key);
  void prepare(std::span<Entry* const> to_write);
  void read(Entry& entry);
  bool hold(Entry& entry, OnConflict on_conflict, bool reads);
  bool is_unchanged(const Entry& entry);
  bool all_together(std::span<Entry* const> entries, FunctionRef<bool(Entry&)> holds);
  bool check_reads(std::span<Entry* const> absent, std::span<Entry* const> present);
  bool conclude(bool writes);

  Backend& backend_;
  std::chrono::milliseconds patience_;
  bool holds_early_;
  Reserve reserve_;
  bool is_busy_ = false;
  bool is_committing_ = false;
  bool is_lost_ = false;
  std::size_t touched_ = 0;
  std::size_t written_bytes_ = 0;
  Accesses accesses_;
  std::unique_ptr<Locker> locker_;  // From the first step on.
};

}  // namespace pippin::kv
