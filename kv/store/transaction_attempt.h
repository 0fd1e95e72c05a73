#pragma once

#include <map>
#include <memory>

#include "kv/txn/locker.h"

namespace pippin::kv {

class Backend;

/// One attempt of a transaction: a single call of its function, under optimistic concurrency
/// control.
///
/// The attempt reads keys without holding them, and buffers its writes. To commit, it holds the
/// keys that it writes, validates everything that it has read, and decides the outcome with one
/// CAS. Its serialization point is the moment at which it holds the last of the written keys. It
/// never waits for a key while it holds another key out of order, so there is no deadlock. After
/// several failures, an attempt holds its keys from the start.
class TransactionAttempt : public std::enable_shared_from_this<TransactionAttempt> {
 public:
  /// Calls `fn` in one attempt after another, until an attempt succeeds. Throws `Errc::kTimedOut`
  /// after too many failures.
  static void repeat(Backend& backend, const Keys& keys, FunctionRef<void(Transaction&)> fn);

  /// `reserve` says whether the previous attempt was allowed to use the heap's reserve.
  TransactionAttempt(Backend& backend, unsigned failures, Reserve reserve);

  static TransactionAttempt& of(Transaction& transaction) { return transaction.attempt_; }

  // These implement the calls of `Transaction`.
  std::optional<std::string> get(std::string_view key);
  void fetch(const Keys& keys);
  void write(std::string_view key, std::optional<std::string_view> value, Ttl ttl);

  /// Reads a key. The view's value is valid until the key is written. Its version is the one that
  /// the key had before this attempt.
  ValueView look(std::string_view key);
  void write_until(std::string_view key, std::optional<std::string_view> value, Expiry expiry);

  /// As `Backend::erasure_stamp`. The attempt succeeds only if the stamp is still the same when the
  /// attempt takes effect.
  std::uint64_t erasure_stamp(std::string_view key);

  /// The total size of the values that the attempt would commit.
  std::size_t written_bytes() const { return written_bytes_; }

  /// The keys that the attempt has read or written, or was told to expect.
  std::vector<std::string> keys() const;

 private:
  /// How the caller's list of keys, or an earlier attempt, predicts that a key will be used.
  enum class ExpectedAccess : std::uint8_t { kRead, kWritten };
  using ExpectedAccesses = std::map<std::string, ExpectedAccess, std::less<>>;

  struct Access {
    std::optional<std::uint64_t> version;  ///< Set once the key has been fetched.
    std::optional<std::string> value;      ///< As this attempt sees it, with its own writes.
    Expiry expiry = 0;
    /// The function used the key. Only such keys count toward `kMaxTransactionKeys`.
    bool is_touched = false;
    bool is_read = false;  ///< The function read the key; a prefetch alone does not set this.
    bool is_written = false;
    std::optional<std::uint32_t> hold;
    std::optional<std::uint64_t> erasure_stamp;
  };
  using Accesses = std::map<std::string, Access, std::less<>>;
  using Entry = Accesses::value_type;

  /// Calls `fn` and tries to commit. Returns whether the attempt succeeded.
  bool run_function(const ExpectedAccesses& expected_accesses, FunctionRef<void(Transaction&)> fn);

  /// Does work that parks and cannot be unwound. If the caller has a deadline, the work runs as a
  /// detached operation.
  template <class Work>
  void step(bool commits, Work work);

  /// About how many bytes of the heap the attempt needs in order to commit.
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
  std::chrono::milliseconds timeout_;
  bool holds_early_;
  Reserve reserve_;
  bool is_busy_ = false;
  bool is_committing_ = false;
  bool is_lost_ = false;
  std::size_t touched_ = 0;
  std::size_t written_bytes_ = 0;
  Accesses accesses_;
  std::unique_ptr<Locker> locker_;  // Null until the first `step`.
};

}  // namespace pippin::kv
