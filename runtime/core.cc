#include "runtime/core.h"

#include <pthread.h>

#include <algorithm>

#include "base/fail.h"
#include "runtime/metrics.h"
#include "runtime/runtime.h"
#include "runtime/simulation.h"

namespace pippin::runtime {

/// While an `Activation` exists, the core is the calling thread's current core.
class Core::Activation {
 public:
  explicit Activation(Core& core)
      : outer_{std::exchange(active_, &core)}, scheduler_{core.scheduler_} {}
  Activation(const Activation&) = delete;
  Activation& operator=(const Activation&) = delete;
  ~Activation() { active_ = outer_; }

 private:
  Core* outer_;
  sched::Scheduler::Activation scheduler_;
};

Core::Core(Runtime& runtime, unsigned index, const sched::TimeSource& time,
           sched::Scheduler::Options options, std::uint64_t seed)
    : runtime_{runtime},
      index_{index},
      random_{seed},
      scheduler_{time, std::move(options)},
      poller_{scheduler_} {}

const int Core::kLeftInChild = ::pthread_atfork(nullptr, nullptr, [] { active_ = nullptr; });

Core::~Core() {
  while (!services_.empty()) services_.pop_back();
}

Core& Core::here() {
  sched::Scheduler::here();
  require(active_ != nullptr, "a fiber runs on a scheduler that belongs to no core");
  return *active_;
}

bool Core::step() {
  const Activation activation{*this};
  const Time started = now();
  if (last_step_worked_) busy_ += started - last_step_;

  turns_.store(turns_.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);

  bool worked = scheduler_.run_turn(started);
  // Iterate by index, since a program's service may start another service, which grows the vector.
  for (std::size_t i = 0; i < services_.size(); ++i) {  // NOLINT(modernize-loop-convert)
    if (!services_[i]->poll()) continue;
    worked = true;
    last_work_in_memory_ = started;
  }
  if (reactor_) worked |= reactor_->poll();
  worked |= visits_.poll();
  worked |= poller_.poll(started);

  last_step_ = started;
  last_step_worked_ = worked;
  return worked;
}

bool Core::prepare_to_sleep() {
  const Activation activation{*this};
  if (scheduler_.has_ready_fibers()) return false;
  for (std::size_t i = 0; i < services_.size(); ++i) {  // NOLINT(modernize-loop-convert)
    if (!services_[i]->prepare_to_sleep()) return false;
  }
  return (!reactor_ || reactor_->prepare_to_sleep()) && visits_.prepare_to_sleep() &&
         !scheduler_.has_ready_fibers() && !runtime_.finished();
}

Time Core::poll_until() const {
  constexpr Duration kCostOfSleeping = std::chrono::microseconds{50};
  // A core that sleeps in the kernel gets kernel I/O almost as soon as a core that polls. So with a
  // reactor, keep polling only if a service has recently found work in memory.
  return (reactor_ ? last_work_in_memory_ : now()) + kCostOfSleeping;
}

void Core::sleep() {
  poller_.sleep(scheduler_.next_deadline(), [this] {
    const bool may_sleep = prepare_to_sleep();
    asleep_.store(may_sleep, std::memory_order_relaxed);
    return may_sleep;
  });
  asleep_.store(false, std::memory_order_relaxed);
}

Reactor& Core::open_reactor() {
  if (Simulation::of_thread() != nullptr) {
    fail(Errc::kMisuse, "a simulation has no sockets; let its fibers talk over channels instead");
  }
  reactor_ = Reactor::open(*this, runtime_.io());
  return *reactor_;
}

bool Core::has_service_that_wakes_any_fiber() const {
  return std::ranges::any_of(services_, &Service::may_wake_any_fiber);
}

void Core::stop(Service& service) {
  service.stop();
  const auto place = std::ranges::find(services_, &service, &std::unique_ptr<Service>::get);
  const std::unique_ptr<Service> stopped = std::move(*place);
  services_.erase(place);
}

void Core::stop_services(std::size_t kept) {
  while (services_.size() > kept) stop(*services_.back());
}

Metrics Core::collect_metrics() {
  const sched::Scheduler::Counters& counters = scheduler_.counters();
  Metrics metrics;
  metrics.gauge({"pippin_fibers", "Fibers that have started and not ended."}, counters.alive);
  metrics.gauge({"pippin_fiber_stacks", "Stacks in use or pooled."},
                scheduler_.pooled_fibers().size());
  metrics.counter({"pippin_fibers_spawned_total", "Fibers started."}, counters.spawned);
  metrics.counter({"pippin_fiber_switches_total", "Switches between fibers."},
                  counters.switches.load());
  metrics.counter({"pippin_core_busy_seconds_total", "Time in turns of the loop that found work."},
                  std::chrono::duration<double>{busy_}.count());
  for (const auto& service : services_) service->report(metrics);
  if (reactor_) reactor_->report(metrics);
  user_metrics_.report(metrics);
  return metrics;
}

}  // namespace pippin::runtime
