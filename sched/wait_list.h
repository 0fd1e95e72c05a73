#pragma once

#include "base/intrusive_list.h"
#include "sched/scheduler.h"

namespace pippin::sched {

/// Fibers of one core that wait for the same thing, oldest first. A wait may end early, so each
/// caller loops on its own condition. Cancelling a fiber ends only `wait_cancellably`.
class WaitList {
 public:
  explicit WaitList(Scheduler& scheduler) : scheduler_{scheduler} {}

  Woken wait(Time deadline = kNever) {
    Waiter waiter{{}, scheduler_.current()};
    waiters_.push_back(waiter);
    return scheduler_.park_until(deadline);
  }

  /// Throws `Cancelled` once the fiber is cancelled.
  Woken wait_cancellably(Time deadline = kNever) {
    Waiter waiter{{}, scheduler_.current()};
    waiters_.push_back(waiter);
    return scheduler_.park_cancellably(deadline);
  }

  /// Waits at the head of the list, so that a fiber which was woken in vain keeps its place.
  void wait_in_front() {
    Waiter waiter{{}, scheduler_.current()};
    waiters_.push_front(waiter);
    scheduler_.park();
  }

  bool empty() const { return waiters_.empty(); }

  void wake_one() {
    if (waiters_.empty()) return;
    scheduler_.unpark_boosted(waiters_.front().fiber);
    waiters_.pop_front();
  }

  void wake_all() {
    while (!waiters_.empty()) wake_one();
  }

  /// Like `wake_all`, but without a wake-up boost. Use it for many waiters, which would evict each
  /// other from the cache.
  void dismiss_all() {
    for (; !waiters_.empty(); waiters_.pop_front()) scheduler_.unpark(waiters_.front().fiber);
  }

 private:
  struct Waiter : ListHook {
    FiberState& fiber;
  };

  Scheduler& scheduler_;
  IntrusiveList<Waiter> waiters_;
};

/// A mutex for the fibers of one core, to guard code that parks. Not fair: a newcomer may overtake
/// the waiters.
class LocalMutex {
 public:
  explicit LocalMutex(Scheduler& scheduler) : waiters_{scheduler} {}

  void lock() {
    while (taken_) waiters_.wait();
    taken_ = true;
  }

  void unlock() {
    taken_ = false;
    waiters_.wake_one();
  }

 private:
  WaitList waiters_;
  bool taken_ = false;
};

}  // namespace pippin::sched
