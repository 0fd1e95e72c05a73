#include "sched/timer_wheel.h"

#include <algorithm>
#include <bit>

namespace pippin::sched {
namespace {

std::uint64_t ticks_of(Time time) {
  return static_cast<std::uint64_t>(std::max(time, Time{}).time_since_epoch().count());
}

}  // namespace

void TimerWheel::arm(Timer& timer) {
  const std::uint64_t due = std::max(ticks_of(timer.deadline), present_);
  const auto level = static_cast<unsigned>(std::bit_width((due ^ present_) | 1) - 1) / kDigitBits;
  const Place place{level, static_cast<unsigned>(due >> (level * kDigitBits)) % kSlots};
  slots_[level][place.slot].push_back(timer);
  used_[level] |= std::uint64_t{1} << place.slot;
  if (const Time start = start_of(place); start < next_due_) {
    next_due_ = start;
    next_place_ = place;
  }
}

Timer* TimerWheel::pop_due(Time now) {
  while (next_due_ <= now) {
    const Place place = next_place_;
    IntrusiveList<Timer>& timers = slots_[place.level][place.slot];
    present_ = ticks_of(next_due_);
    while (!timers.empty()) {
      Timer& timer = timers.front();
      timers.pop_front();
      if (place.level == 0) return &timer;
      arm(timer);
    }
    used_[place.level] &= ~(std::uint64_t{1} << place.slot);
    find_next_due();
  }
  present_ = std::max(present_, ticks_of(now));
  return nullptr;
}

Time TimerWheel::start_of(Place place) const {
  const unsigned shift = place.level * kDigitBits;
  const std::uint64_t digits = (present_ >> shift) / kSlots * kSlots + place.slot;
  return Time{Duration{static_cast<Duration::rep>(digits << shift)}};
}

void TimerWheel::find_next_due() {
  next_due_ = kNever;
  for (unsigned level = 0; level < kLevels; ++level) {
    if (used_[level] == 0) continue;
    next_place_ = {level, static_cast<unsigned>(std::countr_zero(used_[level]))};
    next_due_ = start_of(next_place_);
    return;
  }
}

}  // namespace pippin::sched
