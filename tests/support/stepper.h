#pragma once

#include <algorithm>
#include <stdexcept>

#include "runtime/runtime.h"

namespace pippin::test {

class FakeTime final : public sched::TimeSource {
 public:
  Time now() const noexcept override { return now_; }
  void advance_to(Time later) { now_ = std::max(now_, later); }

 private:
  Time now_{};
};

/// Runs a whole runtime in the calling thread on a fake clock, as the simulator does. The seed
/// chooses which core steps next, and so fixes the run.
class Stepper {
 public:
  Stepper(unsigned cores, std::uint64_t seed)
      : random_{seed}, runtime_{{.cores = cores}, time_, seed}, steps_left_(cores, kEndless) {}

  /// After `steps` more turns that find work, the core stalls, like a stopped process.
  /// From now on it takes a turn for every wait, so that it can stall between any two.
  void pause(unsigned core, std::uint64_t steps = 0) {
    runtime_.core(core).scheduler().shuffle(random_);
    steps_left_[core] = steps;
  }
  void resume(unsigned core) { steps_left_[core] = kEndless; }

  /// For a fiber that stands for one which computes for so long.
  void spend(Duration duration) { time_.advance_to(time_.now() + duration); }

  void run(FunctionRef<void()> main) {
    runtime_.launch(main);
    while (!runtime_.finished()) {
      time_.advance_to(time_.now() + kStep);
      if (step(static_cast<unsigned>(random_.below(steps_left_.size()))) || step_all()) continue;
      if (!runtime_.finished()) skip_to_next_deadline();
    }
    runtime_.rethrow_failure();
  }

 private:
  static constexpr Duration kStep{500};
  static constexpr std::uint64_t kEndless = UINT64_MAX;

  bool step(unsigned core) {
    const bool worked = steps_left_[core] != 0 && runtime_.core(core).step();
    if (worked && steps_left_[core] != 0) --steps_left_[core];
    return worked;
  }

  bool step_all() {
    bool worked = false;
    for (unsigned core = 0; core < steps_left_.size(); ++core) worked |= step(core);
    return worked;
  }

  void skip_to_next_deadline() {
    Time next = sched::kNever;
    for (unsigned core = 0; core < steps_left_.size(); ++core) {
      if (steps_left_[core] == 0) continue;
      next = std::min(next, runtime_.core(core).scheduler().next_deadline());
    }
    if (next == sched::kNever) throw std::logic_error{"every fiber is parked for good"};
    time_.advance_to(next);
  }

  FakeTime time_;
  Random random_;
  runtime::Runtime runtime_;
  std::vector<std::uint64_t> steps_left_;
};

}  // namespace pippin::test
