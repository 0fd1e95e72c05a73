#pragma once

#include "base/file_descriptor.h"
#include "runtime/core.h"

namespace pippin::rdma::verbs {

/// Notices that verbs in flight have stopped completing, also while the core sleeps. A device gives
/// up on a silent peer by itself, but that can take hours, and a hung device never does.
class Watchdog {
 public:
  Watchdog(runtime::Core& core, Duration timeout);

  void note_progress() { deadline_ = sched::kNever; }

  /// Call when a poll found nothing although verbs are in flight. Returns whether that has been so
  /// for too long.
  bool note_stall() {
    const Time now = core_.now();
    if (deadline_ == sched::kNever) deadline_ = sched::after(now, timeout_);
    return now >= deadline_;
  }

  /// Makes sure that the core wakes when the current stall times out. This costs at most one system
  /// call per time-out period, because a timer that is still set for an earlier stall is left
  /// alone.
  void prepare_to_sleep() noexcept;

 private:
  runtime::Core& core_;
  Duration timeout_;
  Time deadline_ = sched::kNever;
  bool alarm_is_set_ = false;
  FileDescriptor alarm_;
  runtime::Poller::Watch watch_;
};

}  // namespace pippin::rdma::verbs
