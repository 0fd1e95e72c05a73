#pragma once

#include <pippin/sched/time.h>

namespace pippin::sched {

/// A deadline that never comes.
inline constexpr Time kNever = Time::max();

/// `from + duration`, or `kNever` where that would overflow.
constexpr Time after(Time from, Duration duration) {
  return duration >= kNever - from ? kNever : from + duration;
}

/// Where a core gets the time from: the machine, a test or a simulator.
class TimeSource {
 public:
  virtual ~TimeSource() = default;

  /// Never negative, and never less than before.
  virtual Time now() const noexcept = 0;
};

/// The machine's monotonic time. Any thread may read it.
const TimeSource& machine_time();

}  // namespace pippin::sched
