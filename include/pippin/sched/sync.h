#pragma once

#include <condition_variable>
#include <cstddef>

#include <pippin/sched/cancel.h>
#include <pippin/sched/wait_any.h>

// Ways for the fibers of one core to wait for each other. They behave like their namesakes in the
// standard library, but park only the fiber, serve waiters in order, and can be cancelled. Each
// belongs to the first core that uses it, and costs no atomic instruction. Using one on another
// core throws `Errc::kMisuse`, and destroying one while a fiber waits for it aborts the process.
namespace pippin {

/// Throws `Errc::kMisuse` if its holder calls `lock` again, or another fiber unlocks it.
class Mutex {
 public:
  void lock();
  [[nodiscard]] bool try_lock();
  [[nodiscard]] bool try_lock_until(Deadline deadline);
  [[nodiscard]] bool try_lock_for(Deadline timeout) { return try_lock_until(timeout); }
  void unlock();

 private:
  bool acquire(Time deadline);

  sched::Home home_;
  sched::FiberState* holder_ = nullptr;
  sched::WaitQueue waiters_;
};

/// A reader does not pass a writer that waits, so neither side starves.
class SharedMutex {
 public:
  void lock() { acquire(true, Time::max()); }
  [[nodiscard]] bool try_lock() { return try_acquire(true); }
  [[nodiscard]] bool try_lock_until(Deadline deadline) { return acquire(true, deadline.time()); }
  [[nodiscard]] bool try_lock_for(Deadline timeout) { return try_lock_until(timeout); }
  void unlock();

  void lock_shared() { acquire(false, Time::max()); }
  [[nodiscard]] bool try_lock_shared() { return try_acquire(false); }
  [[nodiscard]] bool try_lock_shared_until(Deadline deadline) {
    return acquire(false, deadline.time());
  }
  [[nodiscard]] bool try_lock_shared_for(Deadline timeout) {
    return try_lock_shared_until(timeout);
  }
  void unlock_shared();

 private:
  bool try_acquire(bool exclusive);
  bool acquire(bool exclusive, Time deadline);
  bool try_seat(sched::FiberState* fiber, bool exclusive);
  void admit_waiters();

  sched::Home home_;
  sched::FiberState* writer_ = nullptr;
  std::size_t readers_ = 0;
  sched::WaitQueue waiters_;
};

/// Works with any lock, and has no spurious wake-ups. A fiber that is unwound from a wait holds the
/// lock again.
class ConditionVariable {
 public:
  void notify_one();
  void notify_all();

  template <class Lock>
  std::cv_status wait_until(Lock& lock, Deadline deadline) {
    const auto unlock = [&] { lock.unlock(); };
    const auto relock = [&] { lock.lock(); };
    return park(unlock, relock, deadline) ? std::cv_status::no_timeout : std::cv_status::timeout;
  }

  template <class Lock, class Predicate>
  bool wait_until(Lock& lock, Deadline deadline, Predicate holds) {
    while (!holds()) {
      if (wait_until(lock, deadline) == std::cv_status::timeout) return holds();
    }
    return true;
  }

  template <class Lock, class... Predicate>
  auto wait_for(Lock& lock, Deadline timeout, Predicate... holds) {
    return wait_until(lock, timeout, holds...);
  }

  template <class Lock, class... Predicate>
  void wait(Lock& lock, Predicate... holds) {
    wait_until(lock, Deadline{}, holds...);
  }

 private:
  bool park(FunctionRef<void()> unlock, FunctionRef<void()> relock, Deadline deadline);

  sched::Home home_;
  sched::WaitQueue waiters_;
};

/// `std::scoped_lock` and `std::unique_lock` can hold one of its permits.
class Semaphore {
 public:
  explicit Semaphore(std::ptrdiff_t permits);

  void acquire() { (void)try_acquire_until({}); }
  [[nodiscard]] bool try_acquire();
  [[nodiscard]] bool try_acquire_until(Deadline deadline);
  [[nodiscard]] bool try_acquire_for(Deadline timeout) { return try_acquire_until(timeout); }
  void release(std::ptrdiff_t permits = 1);

  void lock() { acquire(); }
  void unlock() { release(); }

 private:
  sched::Home home_;
  std::ptrdiff_t permits_;
  sched::WaitQueue waiters_;
};

/// Stays set until it is reset.
class Event {
 public:
  void set();
  void reset();
  bool is_set() const;

  void wait() const { (void)wait_until({}); }
  [[nodiscard]] bool wait_until(Deadline deadline) const;
  [[nodiscard]] bool wait_for(Deadline timeout) const { return wait_until(timeout); }

  Awaitable awaitable() const;

 private:
  sched::Home home_;
  bool set_ = false;
  mutable sched::WaitQueue waiters_;
};

class Latch {
 public:
  explicit Latch(std::ptrdiff_t count);

  void count_down(std::ptrdiff_t by = 1);
  [[nodiscard]] bool try_wait() const;

  void wait() const { (void)wait_until({}); }
  [[nodiscard]] bool wait_until(Deadline deadline) const;
  [[nodiscard]] bool wait_for(Deadline timeout) const { return wait_until(timeout); }

  void arrive_and_wait(std::ptrdiff_t by = 1) {
    count_down(by);
    wait();
  }

  Awaitable awaitable() const;

 private:
  sched::Home home_;
  std::ptrdiff_t count_;
  mutable sched::WaitQueue waiters_;
};

}  // namespace pippin
