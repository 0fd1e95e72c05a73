#include "runtime/core.h"

#include <algorithm>

#include "base/fail.h"
#include "runtime/metrics.h"
#include "runtime/runtime.h"

namespace pippin::runtime {

/// While one exists, the core is that of the calling thread.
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

  bool worked = scheduler_.run_turn(started);
  for (const auto& service : services_) worked |= service->poll();
  worked |= poller_.poll(started);

  last_step_ = started;
  last_step_worked_ = worked;
  return worked;
}

bool Core::prepare_to_sleep() {
  const Activation activation{*this};
  const auto agrees = [](const auto& service) { return service->prepare_to_sleep(); };
  return !scheduler_.has_ready_fibers() && std::ranges::all_of(services_, agrees) &&
         !scheduler_.has_ready_fibers() && !runtime_.finished();
}

void Core::sleep() {
  const Activation activation{*this};
  poller_.sleep(scheduler_.next_deadline(), [this] { return prepare_to_sleep(); });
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

Metrics Core::collect_metrics() const {
  const sched::Scheduler::Counters& counters = scheduler_.counters();
  Metrics metrics;
  metrics.gauge({"pippin_fibers", "Fibers that have started and not ended."}, counters.alive);
  metrics.gauge({"pippin_fiber_stacks", "Stacks in use or pooled."},
                scheduler_.pooled_fibers().size());
  metrics.counter({"pippin_fibers_spawned_total", "Fibers started."}, counters.spawned);
  metrics.counter({"pippin_fiber_switches_total", "Switches between fibers."}, counters.switches);
  metrics.counter({"pippin_core_busy_seconds_total", "Time in turns of the loop that found work."},
                  std::chrono::duration<double>{busy_}.count());
  for (const auto& service : services_) service->report(metrics);
  return metrics;
}

}  // namespace pippin::runtime
