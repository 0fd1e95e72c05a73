#pragma once

#include <map>

#include "kv/cluster/client/router.h"
#include "kv/format/lock_record.h"

// Transactions across memory nodes. An attempt locks a key by replacing the key's record with a
// *lock record*, which contains the old record and is replicated like any write. The attempt's
// first lock record is its *primary lock*, and its other lock records name that key.
//
// The primary lock also lists all the changes. Once every copy has it, the attempt commits with one
// compare-and-swap (CAS), which changes only the `LockState` in the slot. An attempt whose primary
// lock is gone counts as aborted, so a committed attempt releases its primary lock last. Any client
// that finds a lock record can therefore finish or roll back the owner's work.
//
// Releasing a lock record needs memory for the record that replaces it, but a change of state needs
// none. So on a full node an attempt can always be decided, and the key of a committed primary lock
// can be erased while the other changes wait inside it. `tests/models/lock_states.pml` checks that.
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

/// Replaces the expected lock record with `change`, or with the old record if `change` is null.
/// Returns whether the lock record was still there.
bool release(Router& router, const Key& key, Expected expected, const LockRecord& lock,
             const Change* change);

/// The version of the value that a committed change puts in place of a lock record. It is the same
/// whichever client releases the lock record.
inline std::uint64_t version_after(std::uint64_t lock_version) {
  return Random{lock_version}.next() >> 11 | 1;
}

/// The lock records in a snapshot of one store.
class LocksOfSnapshot {
 public:
  void add(std::string_view key, std::string_view lock, LockState state) {
    locks_.emplace(key, std::pair{lock, state});
  }

  /// Calls `take` for each locked key that is present once the committed attempts are applied and
  /// all other attempts are aborted.
  void resolve(FunctionRef<void(std::string_view key, std::string_view value, Expiry)> take) const;

 private:
  std::map<std::string, std::pair<std::string, LockState>, std::less<>> locks_;
};

}  // namespace pippin::kv::cluster
