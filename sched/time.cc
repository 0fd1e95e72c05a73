#include <pippin/sched/time.h>

#include "sched/scheduler.h"

namespace pippin {

using sched::Scheduler;

Time Clock::now() noexcept {
  const Scheduler* const scheduler = Scheduler::of_thread();
  return scheduler != nullptr ? scheduler->now() : sched::machine_time().now();
}

void sleep_until(Deadline deadline) {
  static constexpr sched::WaitKind kSleep{"the end of a sleep", sched::Reach::kWorld};
  Scheduler& scheduler = Scheduler::here();
  scheduler.check_may_park();
  while (scheduler.await_once({&kSleep, deadline.time()})) {
  }
  scheduler.check_may_park();
}

}  // namespace pippin
