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
        finder_{finder},
        counters_{site.counters},
        reaper_{site, index, finder},
        resting_{scheduler_} {}

  /// Call before and after writing a record that expires. Never parks.
  void rouse() noexcept {
    has_news_ = true;
    if (fiber_.has_ended() && !stopping_) start();
  }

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
  Finder& finder_;
  Statistics& counters_;
  Reaper reaper_;
  bool has_news_ = false;
  bool stopping_ = false;
  sched::WaitList resting_;
  sched::Family fiber_;
};

}  // namespace pippin::kv
