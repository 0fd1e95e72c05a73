#include "apps/ycsb/driver/schedule.h"

#include <algorithm>

namespace pippin::ycsb {

using namespace std::chrono_literals;

void Schedule::start() {
  origin_ = Clock::now();
  if (time_limit_ > 0s) end_ = origin_ + time_limit_;
}

std::optional<Time> Schedule::await(std::uint64_t turn) const {
  constexpr Duration kLongestNap = 250ms;  // Wake up this often to notice `stop`.
  const std::chrono::duration<double> offset{static_cast<double>(turn + 1) /
                                             static_cast<double>(target_)};
  const Time due = origin_ + std::chrono::duration_cast<Duration>(offset);
  while (!is_over(due)) {
    const Time now = Clock::now();
    if (now >= due) return due;
    sleep_until(std::min(due, now + kLongestNap));
  }
  return std::nullopt;
}

}  // namespace pippin::ycsb
