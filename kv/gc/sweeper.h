#pragma once

#include "kv/gc/key_remover.h"
#include "kv/index/catalog.h"

namespace pippin::kv {

/// Removes expired records that nobody asks for. It runs only while the store may have some, and
/// the cores that have one take turns.
class Sweeper {
 public:
  explicit Sweeper(Context& context)
      : connection_{context.connection},
        scheduler_{context.connection.scheduler()},
        store_{context.store},
        clock_{context.heap.root().clock()},
        counters_{context.counters},
        remover_{context},
        resting_{scheduler_} {}

  /// Call before a record is committed; and again after, since a sweep that ran meanwhile has
  /// missed it. Never parks.
  void note_expiry(Expiry expiry) noexcept {
    if (expiry == 0 || store_.is_replica) [[likely]]
      return;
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
  const CatalogEntry& store_;
  const StoreClock& clock_;
  Statistics& counters_;
  KeyRemover remover_;
  bool has_news_ = false;
  bool stopping_ = false;
  sched::WaitList resting_;
  sched::FiberSet fiber_;
};

/// As `MemoryPressureHandler::remove_expired`, for every store of the node. `own` is the caller's
/// store, if it has one.
bool remove_all_expired(rdma::Connection& connection, Heap& heap, Statistics& counters,
                        Context* own, Expiry& next_expiry);

}  // namespace pippin::kv
