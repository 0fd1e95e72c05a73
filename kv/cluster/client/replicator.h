#pragma once

#include <deque>

#include "kv/format/cluster_map.h"
#include "kv/node/client.h"

namespace pippin::kv::cluster {

/// A chunk on each follower, for the copy of a record that is about to be committed. What the
/// primary has taken and a follower cannot would never be settled.
class FollowerReservations {
 public:
  /// `replicas` starts with the primary.
  explicit FollowerReservations(std::span<const ClientRef> replicas)
      : followers_{replicas.subspan(1)} {
    for (std::size_t i = 0; i < followers_.size(); ++i) rooms_[i].emplace(followers_[i]->heap());
  }

  /// Never parks. If it fails, `allocate` must come first.
  bool try_allocate(std::size_t size, Reserve reserve);
  bool is_lacking() const { return lacks_bytes_ != 0; }

  /// Gets what the last try has lacked. Throws as `WriteThrottle::allocate` does.
  void allocate();

  Reservation& on(std::size_t follower) { return rooms_.at(follower).value(); }

 private:
  std::span<const ClientRef> followers_;
  std::array<std::optional<Reservation>, 2 * kMostCopies - 1> rooms_;
  std::size_t lacks_bytes_ = 0;
  Reserve reserve_ = Reserve::kKeep;
};

/// Replication. Writes race at the primary alone, as on a single node. To *settle* a key is to make
/// every follower hold what the primary holds; a write is acknowledged, and a record is shown, only
/// after that. Any number of clients may settle a key at once, and any may die half way.
///
/// A settler looks at a follower, then reads the primary, and then replaces what it saw by CAS. So
/// a follower never goes back in time. `tests/models/replication.pml` checks the details.
class Replicator {
 public:
  explicit Replicator(sched::Scheduler& scheduler);

  /// On return each follower has, and will keep, a state that the primary had no earlier than the
  /// call. `replicas` starts with the primary. Parks.
  ///
  /// The fibers of a core that wait for the same key share one settling, so writes that were
  /// combined at the primary are combined at the followers too.
  void replicate(const Key& key, std::span<const ClientRef> replicas,
                 Reserve reserve = Reserve::kUse, FollowerReservations* rooms = nullptr);

  /// Removes a key that is buried from every copy, as far as that takes no memory and no other
  /// fiber.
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
