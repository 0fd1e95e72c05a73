#include "sched/time_source.h"

#include <cstdint>
#include <fstream>
#include <string>
#include <thread>

#include "base/fork_guard.h"

namespace pippin::sched {
namespace {

class MachineTime : public TimeSource {
 public:
  std::chrono::system_clock::time_point calendar_time() const noexcept final {
    return std::chrono::system_clock::now();
  }
};

class KernelTime final : public MachineTime {
 public:
  Time now() const noexcept override {
    return Time{std::chrono::steady_clock::now().time_since_epoch()};
  }
};

#ifdef __x86_64__

/// Scales the processor's time-stamp counter. The kernel's clock reads the same counter, but behind
/// a barrier that would make every timed operation wait for all outstanding cache misses.
class CounterTime final : public MachineTime {
 public:
  /// The kernel uses the counter as its clock source only if it is steady and agrees between CPUs.
  static bool is_trusted() {
    std::string source;
    std::ifstream{"/sys/devices/system/clocksource/clocksource0/current_clocksource"} >> source;
    return source == "tsc";
  }

  CounterTime() : origin_{sample()} {
    constexpr auto kCalibration = std::chrono::milliseconds{2};
    std::this_thread::sleep_for(kCalibration);
    const Sample later = sample();
    const auto elapsed = static_cast<__int128_t>((later.time - origin_.time).count());
    scale_ = static_cast<std::int64_t>((elapsed << kFractionBits) / (later.ticks - origin_.ticks));
  }

  Time now() const noexcept override {
    const __int128_t scaled = static_cast<__int128_t>(ticks() - origin_.ticks) * scale_;
    return origin_.time + Duration{static_cast<std::int64_t>(scaled >> kFractionBits)};
  }

 private:
  static constexpr int kFractionBits = 32;

  struct Sample {
    std::int64_t ticks;
    Time time;
  };

  static std::int64_t ticks() { return static_cast<std::int64_t>(__builtin_ia32_rdtsc()); }

  /// Reads the counter and the kernel's clock at nearly the same instant. Keeps the fastest of
  /// several tries, since any try may be interrupted.
  static Sample sample() {
    Sample best{};
    std::int64_t tightest = INT64_MAX;
    for (int i = 0; i < 16; ++i) {
      const std::int64_t before = ticks();
      const Time time = KernelTime{}.now();
      const std::int64_t width = ticks() - before;
      if (width >= tightest) continue;
      tightest = width;
      best = {before + width / 2, time};
    }
    return best;
  }

  Sample origin_;
  std::int64_t scale_ = 0;
};

#endif

const TimeSource* choose_machine_time() {
#ifdef __x86_64__
  if (CounterTime::is_trusted()) return new CounterTime;
#endif
  return new KernelTime;
}

}  // namespace

const TimeSource& machine_time() {
  return *once([] { return choose_machine_time(); });
}

}  // namespace pippin::sched
