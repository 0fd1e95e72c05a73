#pragma once

#include <deque>

#include "kv/cluster/client/replication.h"
#include "kv/format/cluster_map.h"
#include "kv/node/client.h"

namespace pippin::kv::cluster {

/// Client-driven replication. Writes race only at the primary, as on a single node. To *replicate*
/// a key is to make every follower hold what the primary holds. A write is acknowledged, and a
/// record is shown to a reader, only after that. Any number of clients may replicate a key at once,
/// and any of them may die halfway.
///
/// A client reads the follower first, then the primary, and then replaces what it saw on the
/// follower by CAS. Because of that order, a follower never goes back to an older state.
/// `tests/models/replication.pml` checks the details.
class Replicator {
 public:
  explicit Replicator(sched::Scheduler& scheduler);

  /// On return, each follower has a state that the primary had during the call or later, and will
  /// not go back to an older state. `replicas` starts with the primary. Parks.
  ///
  /// The fibers of a core that wait for the same key share one replication, so writes that were
  /// combined at the primary are combined at the followers too.
  void replicate(const Key& key, std::span<const ClientRef> replicas,
                 Reserve reserve = Reserve::kUse, FollowerReservations* rooms = nullptr);

  /// Makes the write and replicates it in the same round trips, as `Replication::commit` describes.
  /// Calls `on_commit` in between, or not at all if the write is to be made in the ordinary way.
  /// That is so for a contended key, whose writes gain more by being combined.
  void try_write(Write& write, std::span<const ClientRef> replicas, FollowerReservations& rooms,
                 CommitTurn* turn, FunctionRef<void()> on_commit);

  /// The same for `Replication::swap`.
  void try_swap(const Key& key, Expected expected, const Replacement& replacement,
                std::span<const ClientRef> replicas, FollowerReservations& rooms,
                FunctionRef<void()> on_commit);

  /// The same for `Replication::mark_lock`.
  void try_mark_lock(const Key& key, Expected expected, LockState state,
                     std::span<const ClientRef> replicas, FollowerReservations& rooms,
                     FunctionRef<void()> on_commit);

  /// Removes a key that has a tombstone on the primary from every copy. It gives up if that would
  /// need memory, and it does not wait for another fiber's replication.
  static void clear_away(const Key& key, std::span<const ClientRef> replicas);

  void report(runtime::Metrics& metrics) const;

 private:
  struct KeyEntry {
    explicit KeyEntry(sched::Scheduler& scheduler) : waiting{scheduler} {}

    sched::WaitList waiting;
    std::string key;
    unsigned users = 0;
    bool is_busy = false;
    std::uint64_t begun = 0;
    std::uint64_t done = 0;
  };

  void finish(Replication& replication, FollowerReservations& rooms);
  KeyEntry& entry_of(const Key& key) { return entries_[(key.hash >> 16) % entries_.size()]; }

  std::deque<KeyEntry> entries_;
  std::uint64_t asked_ = 0;
  std::uint64_t made_ = 0;
};

}  // namespace pippin::kv::cluster
