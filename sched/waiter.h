#pragma once

#include "sched/scheduler.h"

namespace pippin::sched {

class ThreadBell;

/// The entry of a fiber or a thread in a `WaitQueue`.
struct Waiter {
  Scheduler* scheduler = nullptr;  ///< Null for a thread.
  FiberState* fiber = nullptr;
  ThreadBell* bell = nullptr;
  bool exclusive = false;  ///< For a `SharedMutex`.
  bool woken = false;
  Waiter* previous = nullptr;
  Waiter* next = nullptr;
};

/// `WaitQueue::wait`, to be inlined into the call that the program made.
[[gnu::always_inline]] inline bool wait_in(WaitQueue& queue, const Wait& wait,
                                           bool exclusive = false) {
  Scheduler& scheduler = *Scheduler::of_thread();
  scheduler.check_may_park();
  Waiter waiter{.scheduler = &scheduler, .fiber = &scheduler.current(), .exclusive = exclusive};
  queue.push(waiter);
  if (scheduler.await(wait, waiter.woken)) [[likely]]
    return true;
  queue.remove(waiter);
  scheduler.check_may_park();
  return false;
}

}  // namespace pippin::sched
