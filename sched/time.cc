#include <pippin/sched/time.h>

#include "sched/scheduler.h"

namespace pippin {

using sched::Scheduler;

Time Clock::now() noexcept {
  const Scheduler* const scheduler = Scheduler::of_thread();
  return scheduler != nullptr ? scheduler->now() : sched::machine_time().now();
}

void sleep_until(Time deadline) {
  Scheduler& scheduler = Scheduler::here();
  while (scheduler.park_cancellably(deadline) != sched::Woken::kByDeadline) {
  }
}

void sleep_for(Duration duration) { sleep_until(sched::after(Clock::now(), duration)); }

}  // namespace pippin
