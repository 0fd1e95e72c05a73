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
/// never waits for a key while it holds another key out of order, so there is no deadlock.
///
/// Among writers, an attempt that only reads validates with `read_consistently`. If that has found
/// newer values, the next attempt runs on those, and has nothing to validate. After several
/// failures, an attempt holds its keys from the start.
class TransactionAttempt : public std::enable_shared_from_this<TransactionAttempt> {
 public:
  /// Calls `fn` in one attempt after another, until an attempt succeeds. Throws `Errc::kTimedOut`
  /// after too many failures.
  static void repeat(Backend& backend, const Keys& keys, FunctionRef<void(Transaction&)> fn);

  /// What the caller's list of keys, and the earlier attempts, tell about the next attempt.
  struct Forecast {
    struct OfKey {
      bool is_written = false;
      std::optional<Locker::Seen> seen{};  ///< Kept only from a `read_consistently`.
    };

    std::map<std::string, OfKey, std::less<>> keys;
    unsigned failures = 0;
    bool only_reads = false;
    bool is_consistent = false;        ///< The states in `keys` are of one moment.
    Reserve reserve = Reserve::kKeep;  ///< Whether the last attempt might use the heap's reserve.
  };

  TransactionAttempt(Backend& backend, const Forecast& forecast);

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
  struct Access {
    std::optional<Locker::Seen> seen;  ///< Set once the key has been fetched.
    std::optional<std::string> written_value;
    Expiry written_expiry = 0;
    /// The function used the key. Only such keys count toward `kMaxTransactionKeys`.
    bool is_touched = false;
    bool is_read = false;  ///< The function read the key; a prefetch alone does not set this.
    bool is_written = false;
    bool is_held = false;
    bool is_consistent = false;  ///< `seen` comes from a successful `read_consistently`.
    std::optional<std::uint64_t> erasure_stamp;
  };
  using Accesses = std::map<std::string, Access, std::less<>>;
  using Entry = Accesses::value_type;

  /// Calls `fn` and tries to commit. Returns whether the attempt succeeded.
  bool run_function(Forecast& forecast, FunctionRef<void(Transaction&)> fn);

  /// Adds what this attempt, which has failed, tells about the next.
  void update(Forecast& forecast);

  /// Does work that parks and cannot be unwound. If the caller has a deadline, the work runs as a
  /// detached operation.
  template <class Work>
  void step(bool commits, Work work);

  /// About how many bytes of the heap the attempt needs in order to commit.
  std::size_t size_in_heap() const;

  Entry& entry_of(std::string_view key);
  void prepare(std::span<const std::string_view> to_write);
  void read(Entry& entry);
  bool hold(Entry& entry, OnConflict on_conflict, bool reads);
  bool all_together(std::span<Entry* const> entries, FunctionRef<bool(Entry&)> holds);
  bool check_reads(std::span<Entry* const> absent, std::span<Entry* const> present);
  bool check_consistently();
  bool conclude();

  Backend& backend_;
  std::chrono::milliseconds timeout_;
  bool is_retry_;
  bool holds_early_;
  Reserve reserve_;
  bool is_busy_ = false;
  std::optional<bool> writes_;         // Set once the function has returned.
  std::optional<bool> is_consistent_;  // The result of `read_consistently`, if it was called.
  bool is_committing_ = false;
  bool is_lost_ = false;
  std::size_t touched_ = 0;
  std::size_t written_bytes_ = 0;
  Accesses accesses_;
  std::vector<Change> changes_;
  std::unique_ptr<Locker> locker_;  // Null until the first `step`.
};

}  // namespace pippin::kv
