#include <algorithm>
#include <condition_variable>

#include <boost/container/small_vector.hpp>

#include <pippin/sched/channel.h>
#include <pippin/sched/wait_any.h>
#include <pippin/sched/wait_queue.h>

#include "base/fail.h"
#include "sched/waiter.h"

namespace pippin {
namespace sched {

/// What a waiting thread blocks on, if it does not run a core.
class ThreadBell {
 public:
  void ring() {
    const std::scoped_lock lock{mutex_};
    rung_ = true;
    ringing_.notify_one();
  }

  /// Returns false if the deadline has passed.
  bool await(Time deadline) {
    const Duration left = std::min<Duration>(deadline - Clock::now(), std::chrono::hours{1});
    std::unique_lock lock{mutex_};
    ringing_.wait_for(lock, left, [this] { return rung_; });
    rung_ = false;
    return Clock::now() < deadline;
  }

 private:
  std::mutex mutex_;
  std::condition_variable ringing_;
  bool rung_ = false;
};

namespace {

/// The calling fiber, or the calling thread if it runs none.
class Sleeper {
 public:
  Sleeper() {
    if (scheduler_ == nullptr) bell_.emplace();
  }

  Waiter as_waiter() {
    if (scheduler_ == nullptr) return {.bell = &*bell_};
    return {.scheduler = scheduler_, .fiber = &scheduler_->current()};
  }

  void check_may_sleep() const {
    if (scheduler_ != nullptr) scheduler_->check_may_park();
  }

  /// May end early. Returns false if the deadline has passed, or the fiber should unwind.
  bool sleep(const Wait& wait) {
    if (scheduler_ == nullptr) return bell_->await(std::max(wait.deadline, Time{}));
    return scheduler_->await_once(wait);
  }

 private:
  Scheduler* scheduler_ = Scheduler::of_thread();
  std::optional<ThreadBell> bell_;
};

std::unique_lock<std::mutex> hold(std::mutex* guard) {
  return guard != nullptr ? std::unique_lock{*guard} : std::unique_lock<std::mutex>{};
}

[[gnu::noinline]] void wake_elsewhere(const Waiter& waiter) {
  if (waiter.scheduler == nullptr) return waiter.bell->ring();
  waiter.scheduler->unpark_from_afar(*waiter.fiber);
}

}  // namespace

void WaitQueue::push(Waiter& waiter) {
  waiter.previous = last_;
  (last_ != nullptr ? last_->next : first_) = &waiter;
  last_ = &waiter;
  last_push_.set();
}

void WaitQueue::remove(Waiter& waiter) {
  (waiter.previous != nullptr ? waiter.previous->next : first_) = waiter.next;
  (waiter.next != nullptr ? waiter.next->previous : last_) = waiter.previous;
}

bool WaitQueue::wait(const WaitKind& kind, Time deadline) {
  return wait_in(*this, {&kind, deadline, this});
}

// The waker holds `guard` throughout the wake-up, and the waiter locks it again before it returns.
// Otherwise the waker could touch a waiter's stack, or its core, after they are gone.
bool WaitQueue::wait(std::unique_lock<std::mutex>& guard, const WaitKind& kind, Time deadline) {
  Sleeper sleeper;
  sleeper.check_may_sleep();
  Waiter waiter = sleeper.as_waiter();
  push(waiter);
  for (bool patient = true; patient && !waiter.woken; guard.lock()) {
    guard.unlock();
    patient = sleeper.sleep({&kind, deadline, this});
  }
  if (waiter.woken) return true;
  remove(waiter);
  sleeper.check_may_sleep();
  return false;
}

FiberState* WaitQueue::wake_first() {
  Waiter& waiter = *first_;
  first_ = waiter.next;
  (first_ != nullptr ? first_->previous : last_) = nullptr;
  waiter.woken = true;
  if (waiter.scheduler == Scheduler::of_thread() && waiter.scheduler != nullptr) [[likely]] {
    waiter.scheduler->unpark(*waiter.fiber);
  } else {
    wake_elsewhere(waiter);
  }
  return waiter.fiber;
}

void WaitQueue::die_with_waiters() {
  die("a mutex, channel, event or the like was destroyed while a fiber waited for it; declare it "
      "before the FiberGroup that uses it, or cancel and join the fiber first");
}

std::size_t checked_capacity(std::size_t capacity) {
  constexpr std::size_t kLargest = std::size_t{1} << 24;
  if (capacity != 0 && capacity <= kLargest) return capacity;
  fail(Errc::kInvalidArgument, "a channel cannot hold {} values; give it a capacity from 1 to {}",
       capacity, kLargest);
}

}  // namespace sched

std::optional<std::size_t> wait_any(std::span<const Awaitable> sources, Deadline deadline) {
  if (sources.empty()) fail(Errc::kInvalidArgument, "wait_any was given nothing to wait for");
  const sched::WaitKind kind{sources.size() == 1 ? "a fiber or the like" : "the first of several",
                             std::ranges::max(sources, {}, &Awaitable::reach_).reach_};
  sched::Sleeper sleeper;
  boost::container::small_vector<sched::Waiter, 4> waiters(sources.size());
  for (bool patient = true;;) {
    sleeper.check_may_sleep();
    if (!patient) return std::nullopt;

    std::size_t joined = 0;
    for (; joined < sources.size(); ++joined) {
      const Awaitable& source = sources[joined];
      const auto guard = sched::hold(source.guard_);
      if (source.is_ready_(source.object_)) break;
      source.queue_->push(waiters[joined] = sleeper.as_waiter());
    }
    if (joined == sources.size()) patient = sleeper.sleep({&kind, deadline.time()});

    std::size_t ready = joined;
    for (std::size_t index = 0; index < joined; ++index) {
      const Awaitable& source = sources[index];
      const auto guard = sched::hold(source.guard_);
      if (!waiters[index].woken) source.queue_->remove(waiters[index]);
      if (!source.is_ready_(source.object_)) continue;
      ready = std::min(ready, index);
      // The caller may not consume what made the source ready. Pass the wake-up on, or another
      // waiter would miss it.
      if (waiters[index].woken) source.queue_->wake_one();
    }
    if (ready != sources.size()) return ready;
  }
}

}  // namespace pippin
