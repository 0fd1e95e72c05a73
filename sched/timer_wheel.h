#pragma once

#include <array>
#include <cstdint>

#include "base/intrusive_list.h"
#include "sched/time_source.h"

namespace pippin::sched {

struct CancelScope;
struct FiberState;

/// A fiber's deadline. Destroying the timer disarms it.
struct Timer : ListHook {
  Time deadline;
  FiberState* fiber = nullptr;
  CancelScope* scope = nullptr;  ///< If set, the timer cancels this instead of waking the fiber.
};

/// Keeps any number of timers at a constant cost each, exact to the nanosecond.
///
/// Time is read as digits of base 64. A timer waits at the level of the highest digit in which its
/// deadline differs from the present, and moves down when the present reaches that digit.
class TimerWheel {
 public:
  void arm(Timer& timer);

  /// A lower bound on the next deadline. At that time call `pop_due`, which may find nothing, and
  /// ask again.
  Time next_due() const { return next_due_; }

  /// Removes the earliest timer whose deadline is not after `now`, if there is one.
  Timer* pop_due(Time now);

 private:
  static constexpr unsigned kDigitBits = 6;
  static constexpr unsigned kSlots = 1U << kDigitBits;
  static constexpr unsigned kLevels = 11;

  struct Place {
    unsigned level;
    unsigned slot;
  };

  Time start_of(Place place) const;
  void find_next_due();

  std::uint64_t present_ = 0;
  Time next_due_ = kNever;
  Place next_place_{};
  std::array<std::uint64_t, kLevels> used_{};  // A bit per slot, left set by cancelled timers.
  std::array<std::array<IntrusiveList<Timer>, kSlots>, kLevels> slots_;
};

}  // namespace pippin::sched
