#include <pippin/sched/sync.h>

#include "base/fail.h"
#include "base/scope_guard.h"
#include "sched/waiter.h"

namespace pippin {
namespace {

using sched::Reach;
using sched::WaitKind;

constexpr WaitKind kMutex{"a Mutex", Reach::kFibers};
constexpr WaitKind kSharedMutex{"a SharedMutex", Reach::kFibers};
constexpr WaitKind kConditionVariable{"a ConditionVariable", Reach::kFibers};
constexpr WaitKind kSemaphore{"a Semaphore", Reach::kFibers};
constexpr WaitKind kEvent{"an Event", Reach::kFibers};
constexpr WaitKind kLatch{"a Latch", Reach::kFibers};

/// Returns the calling fiber. Throws if it is not on the core that `home` stands for.
sched::FiberState* caller_at(const sched::Home& home, const WaitKind& kind) {
  home.check(kind.name);
  return &sched::Scheduler::of_thread()->current();
}

[[noreturn]] void reject_second_lock(const WaitKind& kind) {
  fail(Errc::kMisuse, "a fiber locked {} that it holds already, and would wait for itself",
       kind.name);
}

[[noreturn]] void reject_unlock(const WaitKind& kind) {
  fail(Errc::kMisuse, "a fiber unlocked {} that it does not hold", kind.name);
}

std::ptrdiff_t checked_count(std::ptrdiff_t count, const WaitKind& kind) {
  constexpr std::ptrdiff_t kLargest = std::ptrdiff_t{1} << 40;
  if (count >= 0 && count <= kLargest) return count;
  fail(Errc::kInvalidArgument, "{} cannot count {}; give 0 to {}", kind.name, count, kLargest);
}

}  // namespace

[[gnu::always_inline]] inline bool Mutex::acquire(Time deadline) {
  sched::FiberState* const caller = caller_at(home_, kMutex);
  if (holder_ == nullptr) {
    holder_ = caller;
    return true;
  }
  if (holder_ == caller) reject_second_lock(kMutex);
  return sched::wait_in(waiters_, {&kMutex, deadline, this, &holder_});
}

void Mutex::lock() { acquire(sched::kNever); }

bool Mutex::try_lock_until(Deadline deadline) { return acquire(deadline.time()); }

bool Mutex::try_lock() {
  sched::FiberState* const caller = caller_at(home_, kMutex);
  if (holder_ != nullptr) return false;
  holder_ = caller;
  return true;
}

void Mutex::unlock() {
  if (caller_at(home_, kMutex) != holder_) reject_unlock(kMutex);
  holder_ = waiters_.wake_one();
}

bool SharedMutex::try_seat(sched::FiberState* fiber, bool exclusive) {
  if (writer_ != nullptr || (exclusive && readers_ != 0)) return false;
  if (exclusive) {
    writer_ = fiber;
  } else {
    ++readers_;
  }
  return true;
}

void SharedMutex::admit_waiters() {
  while (!waiters_.empty() && try_seat(waiters_.front().fiber, waiters_.front().exclusive)) {
    waiters_.wake_one();
  }
}

bool SharedMutex::try_acquire(bool exclusive) {
  sched::FiberState* const caller = caller_at(home_, kSharedMutex);
  return waiters_.empty() && try_seat(caller, exclusive);
}

bool SharedMutex::acquire(bool exclusive, Time deadline) {
  if (try_acquire(exclusive)) return true;
  if (writer_ == caller_at(home_, kSharedMutex)) reject_second_lock(kSharedMutex);
  // Readers may be queued behind this writer. If the writer times out or is cancelled, they must be
  // admitted, or they would wait although the mutex is available to them.
  const ScopeGuard admit{[this] { admit_waiters(); }};
  return sched::wait_in(waiters_, {&kSharedMutex, deadline, this, &writer_}, exclusive);
}

void SharedMutex::unlock() {
  if (caller_at(home_, kSharedMutex) != writer_) reject_unlock(kSharedMutex);
  writer_ = nullptr;
  admit_waiters();
}

void SharedMutex::unlock_shared() {
  home_.check(kSharedMutex.name);
  if (readers_ == 0) reject_unlock(kSharedMutex);
  --readers_;
  admit_waiters();
}

void ConditionVariable::notify_one() {
  home_.check(kConditionVariable.name);
  waiters_.wake_one();
}

void ConditionVariable::notify_all() {
  home_.check(kConditionVariable.name);
  waiters_.wake_all();
}

bool ConditionVariable::park(FunctionRef<void()> unlock, FunctionRef<void()> relock,
                             Deadline deadline) {
  home_.check(kConditionVariable.name);
  sched::Scheduler::of_thread()->check_may_park();
  unlock();
  const ScopeGuard afterwards{[relock] {
    const Shield shield;
    relock();
  }};
  return sched::wait_in(waiters_, {&kConditionVariable, deadline.time(), this});
}

Semaphore::Semaphore(std::ptrdiff_t permits) : permits_{checked_count(permits, kSemaphore)} {}

bool Semaphore::try_acquire() {
  home_.check(kSemaphore.name);
  if (permits_ == 0) return false;
  --permits_;
  return true;
}

bool Semaphore::try_acquire_until(Deadline deadline) {
  return try_acquire() || sched::wait_in(waiters_, {&kSemaphore, deadline.time(), this});
}

void Semaphore::release(std::ptrdiff_t permits) {
  home_.check(kSemaphore.name);
  permits_ = checked_count(permits_ + checked_count(permits, kSemaphore), kSemaphore);
  while (permits_ != 0 && waiters_.wake_one() != nullptr) --permits_;
}

void Event::set() {
  home_.check(kEvent.name);
  set_ = true;
  waiters_.wake_all();
}

void Event::reset() {
  home_.check(kEvent.name);
  set_ = false;
}

bool Event::is_set() const {
  home_.check(kEvent.name);
  return set_;
}

bool Event::wait_until(Deadline deadline) const {
  return is_set() || sched::wait_in(waiters_, {&kEvent, deadline.time(), this});
}

Awaitable Event::awaitable() const {
  home_.check(kEvent.name);
  return Awaitable::of<&Event::is_set>(*this, waiters_);
}

Latch::Latch(std::ptrdiff_t count) : count_{checked_count(count, kLatch)} {}

void Latch::count_down(std::ptrdiff_t by) {
  home_.check(kLatch.name);
  if (checked_count(by, kLatch) > count_) {
    fail(Errc::kMisuse, "a Latch that stood at {} was counted down by {}", count_, by);
  }
  count_ -= by;
  if (count_ == 0) waiters_.wake_all();
}

bool Latch::try_wait() const {
  home_.check(kLatch.name);
  return count_ == 0;
}

bool Latch::wait_until(Deadline deadline) const {
  return try_wait() || sched::wait_in(waiters_, {&kLatch, deadline.time(), this});
}

Awaitable Latch::awaitable() const {
  home_.check(kLatch.name);
  return Awaitable::of<&Latch::try_wait>(*this, waiters_);
}

}  // namespace pippin
