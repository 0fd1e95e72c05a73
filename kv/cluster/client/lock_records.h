#pragma once

#include <map>

#include "kv/cluster/client/router.h"

// Transactions across memory nodes. A run holds a key by replacing its record with a *claim*, which
// keeps the old one inside, and is replicated like any write. Its first claim is the *anchor*,
// which the others name. The run commits by one swap of the anchor, for one that has all the
// changes. It is aborted once the anchor is gone, so the anchor of a run that has committed is let
// go of last. Whoever meets a claim can so finish what its owner has left.
//
// To take a claim off a key takes memory. On a full node an anchor is made *void* instead, by a
// mark in its slot. For a run that has not committed, that is the abort. For one that has, it
// erases the anchor's own key, and leaves the other changes for whoever meets their claims.
namespace pippin::kv::cluster {

/// What the key holds once no run does; none if it has given way. Parks.
std::optional<Locker::Seen> find_past_locks(Router& router, const Key& key, OnConflict on_conflict);

/// The same, but it throws `Errc::kFull` if there is no memory to take a claim off the key.
std::optional<Locker::Seen> clear_locks(Router& router, const Key& key, OnConflict on_conflict);

/// Where that would throw, this erases the key, and returns whether it was present.
std::optional<bool> clear_locks_or_erase(Router& router, const Key& key);

/// The claims of one store at one moment.
class LocksOfSnapshot {
 public:
  void add(std::string_view key, std::string_view lock, bool is_void) {
    locks_.emplace(key, std::pair{lock, is_void});
  }

  /// Calls `take` for each key that is present once the runs that had committed are finished, and
  /// the others aborted.
  void resolve(FunctionRef<void(std::string_view key, std::string_view value, Expiry)> take) const;

 private:
  std::map<std::string, std::pair<std::string, bool>, std::less<>> locks_;
};

std::unique_ptr<Locker> open_cluster_locker(Router& router, std::chrono::milliseconds patience);

}  // namespace pippin::kv::cluster
