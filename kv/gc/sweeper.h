#pragma once

#include "kv/gc/key_remover.h"
#include "kv/index/catalog.h"

namespace pippin::kv {

/// Removes expired records in the background, so that they go even if nobody accesses them. Its
/// fiber runs only while the store may have records with an expiry. The cores whose sweepers are
/// running take turns.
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

  /// Call before committing a record with this expiry, and again afterward, because a sweep that
  /// ran in between has missed the record. Never parks.
  void note_expiry(Expiry expiry) noexcept {
    if (expiry == 0 || store_.is_replica) [[likely]]
      return;
    has_expiring_writes_ = true;
    if (fiber_.has_ended() && !stopping_) start();
  }

  /// Starts sweeping if any client has left keys with an expiry in the store. Parks.
  void look_for_work();

  /// Parks.
  void stop() noexcept;

 private:
  void start() noexcept;
  void run();
  bool take_turn();

  /// Makes one pass over the store. Returns whether any record with an expiry is left.
  bool sweep();
  void rest(Duration duration);

  rdma::Connection& connection_;
  sched::Scheduler& scheduler_;
  const CatalogEntry& store_;
  const StoreClock& clock_;
  Statistics& counters_;
  KeyRemover remover_;
  bool has_expiring_writes_ = false;
  bool stopping_ = false;
  sched::WaitList resting_;
  sched::FiberSet fiber_;
};

/// As `MemoryPressureHandler::remove_expired`, for every store of the node. `own` is the caller's
/// store, if it has one.
bool remove_all_expired(rdma::Connection& connection, Heap& heap, Statistics& counters,
                        Context* own, Expiry& next_expiry);

}  // namespace pippin::kv
