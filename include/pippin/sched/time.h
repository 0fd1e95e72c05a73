#pragma once

#include <chrono>

namespace pippin {

/// The monotonic clock of the calling core. It starts at an arbitrary point, the same for every
/// core of a process. Outside a runtime it is the machine's clock.
struct Clock {
  using duration = std::chrono::nanoseconds;
  using rep = duration::rep;
  using period = duration::period;
  using time_point = std::chrono::time_point<Clock>;
  static constexpr bool is_steady = true;

  static time_point now() noexcept;
};

using Duration = Clock::duration;
using Time = Clock::time_point;

/// Parks the fiber until `deadline`. Other fibers run even if it has passed.
void sleep_until(Time deadline);

/// Parks the fiber for at least `duration`.
void sleep_for(Duration duration);

/// The same for a duration in any unit, such as `1.5s` or `std::chrono::hours::max()`.
template <class Rep, class Period>
void sleep_for(std::chrono::duration<Rep, Period> duration) {
  const bool endless = std::chrono::duration<double>{duration} >= Duration::max();
  sleep_for(endless ? Duration::max() : std::chrono::ceil<Duration>(duration));
}

}  // namespace pippin
