#pragma once

#include "kv/catalogue.h"
#include "kv/upkeep/reaper.h"

namespace pippin::kv {

/// Removes expired records that nobody asks for. It runs only while the store may have some, and
/// the cores that have one take turns.
class Sweeper {
 public:
  Sweeper(const IndexSite& site, const Listing& store, Index& index, Finder& finder)
      : connection_{site.connection},
        scheduler_{site.connection.scheduler()},
        store_{store},
        clock_{site.heap.root().clock()},
        counters_{site.counters},
        reaper_{site, index, finder},
        resting_{scheduler_} {}

  /// Call before and after writing a record that expires. Never parks.
  void rouse() noexcept {
    has_news_ = true;
    if (fiber_.has_ended() && !stopping_) start();
  }

  /// Begins to sweep if any client has left keys that expire. Parks.
  void look_for_work();

  /// Parks.
  void stop() noexcept;

 private:
  void start() noexcept;
  void run();
  bool take_turn();

  /// Returns whether any record that expires is left.
  bool sweep();
  void rest(Duration duration);

  rdma::Connection& connection_;
  sched::Scheduler& scheduler_;
  const Listing& store_;
  const StoreClock& clock_;
  Statistics& counters_;
  Reaper reaper_;
  bool has_news_ = false;
  bool stopping_ = false;
  sched::WaitList resting_;
  sched::Family fiber_;
};

/// As `Heap::Relief::remove_expired`, for every store of the node. `own` is the caller's, if its
/// `store` is not 0.
bool remove_all_expired(const IndexSite& own, Expiry& next_expiry);

}  // namespace pippin::kv
