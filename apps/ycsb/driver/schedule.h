#pragma once

#include <atomic>
#include <cstdint>
#include <optional>

#include <pippin/sched/time.h>

#include "apps/ycsb/driver/budget.h"

namespace pippin::ycsb {

/// When the operations of a stage are due, and when it ends. Every core reads it.
class alignas(kApart) Schedule {
 public:
  /// `target` is in operations a second. Zero means no target, or no time limit.
  Schedule(std::uint64_t target, Duration time_limit) : target_{target}, time_limit_{time_limit} {}

  /// Starts the clock, before any client runs.
  void start();

  /// Ends the stage at once. Any core may call it.
  void stop() { end_.store(Time::min(), std::memory_order_relaxed); }

  Time origin() const { return origin_; }
  std::uint64_t target() const { return target_; }
  bool is_over(Time now) const { return now > end_.load(std::memory_order_relaxed); }

  /// Parks until operation number `turn` is due, and returns its due time, which may be long past.
  /// Returns nothing if the stage ends first.
  std::optional<Time> await(std::uint64_t turn) const;

 private:
  std::uint64_t target_;
  Duration time_limit_;
  Time origin_;
  std::atomic<Time> end_{Time::max()};
};

}  // namespace pippin::ycsb
