#include "runtime/simulation.h"

#include <pthread.h>

#include <algorithm>

#include "base/scope_guard.h"

namespace pippin::runtime {

void Simulation::Alarm::ring_by(Time time) {
  if (time == sched::kNever || (is_linked() && deadline <= time)) return;
  unlink();
  deadline = time;
  simulation_.alarms_.arm(*this);
}

Simulation::Processor::Processor(Simulation& simulation, Core& core)
    : simulation_{simulation}, core_{core}, next_turn_{simulation, [this] { take_turn(); }} {
  core.poller().redirect_wakes([this] { simulation_.wake(*this); });
  wake_by(simulation.now());
}

void Simulation::Processor::wake_by(Time time) {
  next_turn_.ring_by(std::max({time, busy_until_, suspended_until_}));
}

void Simulation::Processor::suspend_until(Time time) {
  suspended_until_ = time;
  wake_by(time);
}

void Simulation::Processor::take_turn() {
  const Time now = simulation_.now();
  if (core_.runtime().finished()) return;
  if (now < std::max(busy_until_, suspended_until_)) return wake_by(now);

  const auto& switches = core_.scheduler().counters().switches;
  const std::uint64_t before = switches;
  busy_until_ = now;
  core_.step();
  charge(kSwitchCost * std::max<std::int64_t>(static_cast<std::int64_t>(switches - before), 1));
  if (simulation_.order_ == Order::kShuffled) {
    constexpr std::uint64_t kLongestJitterNs = 2'000;
    charge(Duration{simulation_.random_.below(kLongestJitterNs)});
  }
  if (!core_.prepare_to_sleep()) return wake_by(now);
  core_.rest_from(busy_until_);
  wake_by(core_.scheduler().next_deadline());
}

Runtime& Simulation::add_runtime(const Options& options, Duration clock_error) {
  Runtime& runtime =
      runtimes_.emplace_back(options, clocks_.emplace_back(*this, clock_error), random_.next());
  for (unsigned index = 0; index < runtime.core_count(); ++index) {
    Core& core = runtime.core(index);
    if (order_ == Order::kShuffled) core.scheduler().shuffle(random_);
    processor_of_[&core] = &processors_.emplace_back(*this, core);
  }
  return runtime;
}

void Simulation::wake(Processor& processor) {
  if (active_ == this) return processor.wake_by(now_);
  woken_from_outside_ = true;  // By a signal or a scrape, on another thread.
}

bool Simulation::all_finished() {
  while (finished_ < runtimes_.size() && runtimes_[finished_].finished()) ++finished_;
  return finished_ == runtimes_.size();
}

const int Simulation::kLeftInChild = ::pthread_atfork(nullptr, nullptr, [] { active_ = nullptr; });

bool Simulation::run(Time deadline) {
  const ScopeGuard deactivate{[outer = std::exchange(active_, this)] { active_ = outer; }};

  while (!all_finished()) {
    if (woken_from_outside_.load(std::memory_order_relaxed) &&
        woken_from_outside_.exchange(false)) {
      for (Processor& processor : processors_) processor.wake_by(now_);
    }
    const Time due = alarms_.next_due();
    if (due == sched::kNever || due > deadline) return false;
    now_ = std::max(now_, due);
    if (sched::Timer* const timer = alarms_.pop_due(now_)) static_cast<Alarm*>(timer)->ring_();
  }
  return true;
}

}  // namespace pippin::runtime
