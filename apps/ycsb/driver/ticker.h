#pragma once

#include <algorithm>
#include <functional>
#include <utility>

#include <pippin/sched/fiber.h>
#include <pippin/sched/time.h>

namespace pippin::ycsb {

/// Calls `tick` at intervals, on a fiber of its own, until it is destroyed. `tick` may park, and
/// must not fail.
class Ticker {
 public:
  Ticker(Duration interval, std::function<void()> tick) {
    fiber_.spawn([this, interval, tick = std::move(tick)] {
      while (rest_until(Clock::now() + interval)) tick();
    });
  }
  Ticker(const Ticker&) = delete;
  Ticker& operator=(const Ticker&) = delete;

  /// Parks until a tick that is under way has returned.
  ~Ticker() { stopping_ = true; }

 private:
  bool rest_until(Time due) const {
    constexpr std::chrono::milliseconds kLongestNap{20};
    while (!stopping_ && Clock::now() < due) sleep_until(std::min(due, Clock::now() + kLongestNap));
    return !stopping_;
  }

  bool stopping_ = false;
  FiberGroup fiber_;
};

}  // namespace pippin::ycsb
