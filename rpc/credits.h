#pragma once

#include "base/intrusive_list.h"
#include "sched/scheduler.h"

namespace pippin::rpc {

/// A FIFO counting semaphore for the fibers of one core, used for flow control.
class Credits {
 public:
  explicit Credits(sched::Scheduler& scheduler) : scheduler_{scheduler} {}

  /// Parks, cancellably. Returns false at the deadline, or if it would have to wait after `close`.
  bool take(std::size_t amount, Time deadline) {
    if (!waiters_.empty() || amount > left_) [[unlikely]]
      return wait_for(amount, deadline);
    left_ -= amount;
    return true;
  }

  void give(std::size_t amount) {
    for (left_ += amount; !waiters_.empty() && waiters_.front().amount <= left_;) {
      left_ -= waiters_.front().amount;
      waiters_.front().granted = true;
      wake_first();
    }
  }

  void close() {
    closed_ = true;
    while (!waiters_.empty()) wake_first();
  }

 private:
  struct Waiter : ListHook {
    sched::FiberState& fiber;
    std::size_t amount;
    bool woken = false;
    bool granted = false;
  };

  void wake_first() {
    waiters_.front().woken = true;
    scheduler_.unpark(waiters_.front().fiber);
    waiters_.pop_front();
  }

  bool wait_for(std::size_t amount, Time deadline) {
    static constexpr sched::WaitKind kCredit{"room for an RPC", sched::Reach::kWorld};
    if (closed_) return false;
    scheduler_.check_may_park();
    Waiter waiter{{}, scheduler_.current(), amount};
    waiters_.push_back(waiter);
    if (scheduler_.await({&kCredit, deadline}, waiter.woken)) return waiter.granted;
    waiter.unlink();
    give(0);  // The next waiter may need fewer credits than this one, and so be able to proceed.
    scheduler_.check_may_park();
    return false;
  }

  sched::Scheduler& scheduler_;
  std::size_t left_ = 0;
  bool closed_ = false;
  IntrusiveList<Waiter> waiters_;
};

}  // namespace pippin::rpc
