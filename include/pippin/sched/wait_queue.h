#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>

#include <pippin/sched/time.h>

// What Pippin's templates are made of. Nothing in `pippin::sched` is for programs to name.
namespace pippin::sched {

struct FiberState;
struct Waiter;

/// The calling core's ID, unique among all the cores that the process has had. 0 outside a runtime.
[[gnu::tls_model("initial-exec")]] extern constinit thread_local std::uint64_t core_identity;

/// Every core identity up to this value belongs to an ancestor process. A fork from a process with
/// a running runtime sets it to the parent's highest identity. Any other fork keeps the parent's
/// value, which is 0 at first.
extern constinit std::uint64_t fork_count;

/// Throws `Errc::kMisuse`, because `what` is a copy of something in the parent process.
[[noreturn]] void reject_inherited(const char* what);

/// Tells whether an object was in use before a `fork`. The threads and fibers that shared it then
/// do not exist in the child, so its lock may stay held, and its waits may never end.
class ForkMark {
 public:
  void set() const { generation_.store(fork_count, std::memory_order_relaxed); }

  bool is_inherited() const { return generation_.load(std::memory_order_relaxed) < fork_count; }

  /// Sets the mark, or throws `Errc::kMisuse` if the object is inherited from the parent process.
  void check(const char* what) const {
    if (generation_.load(std::memory_order_relaxed) == fork_count) [[likely]]
      return;
    if (is_inherited()) reject_inherited(what);
    set();
  }

 private:
  mutable std::atomic<std::uint64_t> generation_ = UINT64_MAX;
};

/// The core that an object belongs to: the first to use it, for as long as that core runs.
class Home {
 public:
  /// Throws `Errc::kMisuse`, naming the object as `what`, on any other core or thread.
  void check(const char* what) const {
    if (!is_here()) [[unlikely]]
      move_in(what);
  }

  bool is_here() const { return identity_.load(std::memory_order_relaxed) == core_identity; }

  /// Whether the object's core is in the parent process. A destructor must then leave that core
  /// alone.
  bool is_inherited() const { return identity_.load(std::memory_order_relaxed) <= fork_count; }

 private:
  void move_in(const char* what) const;

  mutable std::atomic<std::uint64_t> identity_ = UINT64_MAX;
};

/// Who could end a wait: only a fiber, also a thread, or also the outside world, such as a timer or
/// the kernel. If every fiber waits and only fibers could end the waits, there is a deadlock.
enum class Reach : std::uint8_t { kFibers, kThreads, kWorld };

/// What a fiber waits for, in the words of a dump.
struct WaitKind {
  const char* name;
  Reach reach;
};

/// Fibers and threads that wait for one thing, oldest first. It belongs to one core, or else a
/// mutex guards it.
class WaitQueue {
 public:
  constexpr WaitQueue() = default;
  WaitQueue(const WaitQueue&) = delete;
  WaitQueue& operator=(const WaitQueue&) = delete;
  ~WaitQueue() {
    if (!empty() && !is_inherited()) die_with_waiters();
  }

  bool empty() const { return first_ == nullptr; }

  /// Whether the last waiter was added in the parent process, before a fork.
  bool is_inherited() const { return last_push_.is_inherited(); }

  /// Parks until woken, or returns false at the deadline. A fiber that was woken is not unwound
  /// here, so no wake-up is lost.
  bool wait(const WaitKind& kind, Time deadline);

  /// The same for a fiber or thread that holds the queue's mutex, and holds it again afterwards.
  bool wait(std::unique_lock<std::mutex>& guard, const WaitKind& kind, Time deadline);

  /// Returns the fiber, if it woke one.
  FiberState* wake_one() { return empty() ? nullptr : wake_first(); }

  void wake_all() {
    while (!empty()) wake_first();
  }

  const Waiter& front() const { return *first_; }
  void push(Waiter& waiter);
  void remove(Waiter& waiter);
  [[noreturn]] static void die_with_waiters();

 private:
  FiberState* wake_first();

  Waiter* first_ = nullptr;
  Waiter* last_ = nullptr;
  ForkMark last_push_;
};

}  // namespace pippin::sched
