#include <pippin/sched/cancel.h>

#include "sched/scheduler.h"

namespace pippin {
namespace sched {
namespace {

/// A scope that a timer cancels.
class Timeout {
 public:
  Timeout(Scheduler& scheduler, Time deadline)
      : scheduler_{scheduler},
        was_timed_{std::exchange(scheduler.current().inherited.timed, true)},
        scope_{.cancelled = deadline <= scheduler.now(), .has_deadline = true},
        timer_{{}, deadline, &scheduler.current(), &scope_} {
    scheduler.enter(scope_);
    if (!scope_.cancelled) scheduler.arm(timer_);
  }
  Timeout(const Timeout&) = delete;
  Timeout& operator=(const Timeout&) = delete;
  ~Timeout() {
    scheduler_.leave(scope_);
    scheduler_.current().inherited.timed = was_timed_;
  }

  bool was_cut_short() const { return scope_.cut_short; }
  bool has_expired() const { return scope_.cancelled; }

 private:
  Scheduler& scheduler_;
  bool was_timed_;
  CancelScope scope_;
  Timer timer_;
};

}  // namespace

bool run_until(Time deadline, FunctionRef<void()> fn) {
  Scheduler& scheduler = Scheduler::here();
  if (deadline == kNever) {
    fn();
    return true;
  }
  {
    const Timeout timeout{scheduler, deadline};
    try {
      fn();
      if (!timeout.was_cut_short()) return true;
    } catch (const Cancelled&) {
      if (!timeout.has_expired()) throw;
    }
  }
  scheduler.check_may_park();  // A scope further out may be cancelled too.
  return false;
}

}  // namespace sched

Shield::Shield() { sched::Scheduler::here().enter(scope_); }

Shield::~Shield() {
  // The child of a fork has no scheduler.
  if (sched::Scheduler* const scheduler = sched::Scheduler::of_thread()) scheduler->leave(scope_);
}

}  // namespace pippin
