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

/// When a wait gives up. Pass a duration, which counts from now, or a time of any clock.
class Deadline {
 public:
  /// Never.
  constexpr Deadline() = default;

  constexpr Deadline(Time time) : time_{time} {}

  template <class Rep, class Period>
  Deadline(std::chrono::duration<Rep, Period> duration) {
    constexpr Seconds kEndless = std::chrono::years{100};
    if (Seconds{duration} >= kEndless) return;
    time_ = Clock::now();
    if (duration > duration.zero()) time_ += std::chrono::ceil<Duration>(duration);
  }

  template <class OtherClock, class Unit>
  Deadline(std::chrono::time_point<OtherClock, Unit> time)
      : Deadline{Seconds{time.time_since_epoch()} - OtherClock::now().time_since_epoch()} {}

  constexpr Time time() const { return time_; }

 private:
  using Seconds = std::chrono::duration<double>;

  Time time_ = Time::max();
};

/// Parks the fiber until `deadline`. Lets other fibers run even if the deadline has passed.
void sleep_until(Deadline deadline);

/// Parks the fiber for at least `duration`, such as `1.5s` or `std::chrono::hours::max()`.
template <class Rep, class Period>
void sleep_for(std::chrono::duration<Rep, Period> duration) {
  sleep_until(duration);
}

}  // namespace pippin
