#pragma once

#include <map>

#include "kv/cluster/client/router.h"

// Transactions across memory nodes. An attempt locks a key by replacing the key's record with a
// *lock record*, which contains the old record and is replicated like any write. The attempt's
// first lock record is its *primary lock*, and its other lock records name that key.
//
// The attempt commits with one compare-and-swap (CAS), which replaces the primary lock with a
// version that lists all the changes. An attempt whose primary lock is gone counts as aborted, so a
// committed attempt releases its primary lock last. Any client that finds a lock record can
// therefore finish or roll back the owner's work.
//
// Releasing a lock record needs memory for the record that replaces it. On a full node, a primary
// lock is made *void* instead, by a mark in its slot. If the attempt has not committed, the mark
// aborts it. If it has committed, the mark erases the primary lock's own key, and the other changes
// are left to the clients that find their lock records.
namespace pippin::kv::cluster {

/// Returns the key's state once no attempt has it locked, or nothing if the call gave up as
/// `on_conflict` asks. If there is no memory to release a lock record, the lock record stays, and
/// the result is the state that releasing it would leave. Parks.
std::optional<Locker::Seen> find_past_locks(Router& router, const Key& key, OnConflict on_conflict);

/// As `find_past_locks`, but throws `Errc::kFull` if there is no memory to release the lock record.
std::optional<Locker::Seen> clear_locks(Router& router, const Key& key, OnConflict on_conflict);

/// Erases the key in the case where `clear_locks` would throw, and returns whether the key was
/// present. Returns nothing if the caller should retry its own erase.
std::optional<bool> clear_locks_or_erase(Router& router, const Key& key);

/// The lock records in a snapshot of one store.
class LocksOfSnapshot {
 public:
  void add(std::string_view key, std::string_view lock, bool is_void) {
    locks_.emplace(key, std::pair{lock, is_void});
  }

  /// Calls `take` for each locked key that is present once the committed attempts are applied and
  /// all other attempts are aborted.
  void resolve(FunctionRef<void(std::string_view key, std::string_view value, Expiry)> take) const;

 private:
  std::map<std::string, std::pair<std::string, bool>, std::less<>> locks_;
};

std::unique_ptr<Locker> open_cluster_locker(Router& router, std::chrono::milliseconds timeout);

}  // namespace pippin::kv::cluster
