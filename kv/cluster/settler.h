#pragma once

#include <deque>

#include "kv/client.h"

namespace pippin::kv::cluster {

/// Replication. Writes race at the primary alone, as on a single node. To *settle* a key is to make
/// every follower hold what the primary holds; a write is acknowledged, and a record is shown, only
/// after that. Any number of clients may settle a key at once, and any may die half way.
///
/// A settler looks at a follower, then reads the primary, and then replaces what it saw by CAS. So
/// a follower never goes back in time. `tests/models/replication.pml` checks the details.
class Settler {
 public:
  explicit Settler(sched::Scheduler& scheduler);

  /// On return each follower has, and will keep, a state that the primary had no earlier than the
  /// call. `replicas` starts with the primary. Parks.
  ///
  /// The fibers of a core that wait for the same key share one settling, so writes that were
  /// combined at the primary are combined at the followers too.
  void settle(const Key& key, std::span<const Client::Use> replicas);

  void report(runtime::Metrics& metrics) const;

 private:
  struct Desk {
    explicit Desk(sched::Scheduler& scheduler) : waiting{scheduler} {}

    sched::WaitList waiting;
    std::string key;
    unsigned visitors = 0;
    bool is_busy = false;
    std::uint64_t begun = 0;
    std::uint64_t done = 0;
  };

  std::deque<Desk> desks_;
  std::uint64_t asked_ = 0;
  std::uint64_t made_ = 0;
};

}  // namespace pippin::kv::cluster
