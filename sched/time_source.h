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

  /// The time of day, which other processes and hosts share. A simulated clock starts in 2001.
  virtual std::chrono::system_clock::time_point calendar_time() const noexcept {
    return std::chrono::system_clock::time_point{std::chrono::seconds{1'000'000'000} +
                                                 now().time_since_epoch()};
  }
};

/// The machine's monotonic time. Any thread may read it.
const TimeSource& machine_time();

}  // namespace pippin::sched
