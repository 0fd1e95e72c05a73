#pragma once

#include <deque>

#include "kv/format/cluster_map.h"
#include "kv/node/client.h"

namespace pippin::kv::cluster {

/// Reserves a chunk on each follower for the copy of a record that is about to be committed.
/// Without that, the primary could accept a record that a full follower can never replicate.
class FollowerReservations {
 public:
  /// `replicas` starts with the primary.
  explicit FollowerReservations(std::span<const ClientRef> replicas)
      : followers_{replicas.subspan(1)} {
    for (std::size_t i = 0; i < followers_.size(); ++i) rooms_[i].emplace(followers_[i]->heap());
  }

  /// Never parks. After a failure, call `allocate` before trying again.
  bool try_allocate(std::size_t size, Reserve reserve);
  bool is_lacking() const { return lacks_bytes_ != 0; }

  /// Allocates the memory that the last `try_allocate` lacked. Throws as `WriteThrottle::allocate`
  /// does.
  void allocate();

  Reservation& on(std::size_t follower) { return rooms_.at(follower).value(); }

 private:
  std::span<const ClientRef> followers_;
  std::array<std::optional<Reservation>, 2 * kMostCopies - 1> rooms_;
  std::size_t lacks_bytes_ = 0;
  Reserve reserve_ = Reserve::kKeep;
};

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

  std::deque<KeyEntry> entries_;
  std::uint64_t asked_ = 0;
  std::uint64_t made_ = 0;
};

}  // namespace pippin::kv::cluster
