#pragma once

#include "kv/format/chunk.h"
#include "rdma/connection.h"

namespace pippin::kv {

class Heap;

/// Starts garbage collections in the background, before any writer has to wait for one.
///
/// It goes by the node's *slack*: the bytes of the heap that are neither in use nor listed as free.
/// Every core adds its own part to that count, and a collection sets the count to zero.
class CollectionScheduler {
 public:
  CollectionScheduler(rdma::Connection& connection, Heap& heap)
      : connection_{connection}, scheduler_{connection.scheduler()}, heap_{heap} {}

  /// Call when the heap has grown to `heap_size` for a chunk of this class.
  void on_growth(std::uint64_t heap_size, SizeClass wanted);
  void on_reclaimed(std::uint64_t bytes) { reclaimed_bytes_ += bytes; }

  /// Call for a chunk that was retired in a condemned block. If the collection had already marked
  /// it, it is garbage that no count includes, and only another collection can find out.
  void on_dropped(std::uint64_t bytes) { dropped_bytes_ += bytes; }

  /// Call when a collection begins or ends, since the collector starts the count again.
  void on_collection() { reported_slack_ = 0; }

  /// Tells the node how much slack this core has. Parks.
  void report_slack(std::uint64_t bytes);

  /// Starts a collection if much slack has lain unused for a second, or most data is gone, so that
  /// the kernel gets the memory back. Call in every round of the reclaimer, and no later than
  /// `next_check()`. Parks.
  void check_idle_slack();
  Time next_check() const { return next_check_; }

  /// Returns false instead if this core has a collection running, or the last one was too recent.
  bool start_collection(SizeClass wanted);

  /// Parks until the collection that is running, if any, has ended.
  void join() { scheduler_.wait_for(fiber_); }

 private:
  bool is_slack_large(std::uint64_t uncounted = 0) const;
  std::uint64_t slack_limit() const;

  /// Returns whether to check again.
  bool collect_if_idle();

  rdma::Connection& connection_;
  sched::Scheduler& scheduler_;
  Heap& heap_;
  std::uint64_t reported_slack_ = 0;
  std::uint64_t heap_size_ = 0;        // As this core has last heard it.
  std::uint64_t most_used_ = 0;        // Since `check_idle_slack` last started a collection.
  std::uint64_t reclaimed_bytes_ = 0;  // Since the last check.
  std::uint64_t dropped_bytes_ = 0;    // Since this last started a collection.
  Time next_check_ = sched::kNever;
  sched::FiberSet fiber_;
};

}  // namespace pippin::kv
