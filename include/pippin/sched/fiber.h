#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <optional>
#include <string_view>
#include <type_traits>
#include <utility>

#include <pippin/sched/body.h>
#include <pippin/sched/cancel.h>
#include <pippin/sched/wait_any.h>

namespace pippin {

/// What a fiber can run: a callable without parameters.
template <class Fn>
concept FiberFunction = std::invocable<std::decay_t<Fn>&>;

enum class Priority : std::uint8_t {
  kNormal,
  kBackground,  ///< Runs when no other fiber is ready, and on a busy core a tenth of the time.
};

struct FiberOptions {
  /// Shown in dumps and messages. 31 bytes are kept.
  std::string_view name{};

  /// From 32 KiB to 64 MiB. With 0, the runtime's `Options::stack_size`.
  std::size_t stack_size = 0;

  /// By default, that of the fiber that spawns it.
  std::optional<Priority> priority{};
};

namespace sched {

FiberState* spawn(const Body& body, void* source, FiberSet* fiber_set, const FiberOptions* options);

template <class Result, class Fn>
FiberState* spawn(Fn&& fn, FiberSet* fiber_set, const FiberOptions* options) {
  if constexpr (std::is_function_v<std::remove_reference_t<Fn>>) {
    return sched::spawn<Result>(&fn, fiber_set, options);
  } else {
    auto* const source = const_cast<std::remove_cvref_t<Fn>*>(std::addressof(fn));
    return spawn(BodyOf<Fn, Result>::kBody, source, fiber_set, options);
  }
}

/// All of `Fiber` that does not depend on its result.
class Handle {
 public:
  Handle() = default;
  explicit Handle(FiberState* state) : state_{state}, home_{core_identity} {}
  Handle(Handle&& other) noexcept
      : state_{std::exchange(other.state_, nullptr)}, home_{other.home_} {}
  Handle& operator=(Handle other) noexcept {
    std::swap(state_, other.state_);
    std::swap(home_, other.home_);
    return *this;
  }
  ~Handle() {
    if (state_ != nullptr) release();
  }

  /// Calls `take` with the place of the result.
  void join(void (*take)(void* place, void* into), void* into);
  void cancel();
  Awaitable awaitable() const;

 private:
  FiberSet& fiber_set() const;
  void release() noexcept;

  FiberState* state_ = nullptr;
  std::uint64_t home_ = 0;  // The core's identity. An address could be reused by a later core.
};

[[noreturn]] void report_missing_result();

/// For a destructor: aborts with the message outside a runtime.
void require_core(const char* otherwise) noexcept;

}  // namespace sched

/// The handle of a fiber, for use on that fiber's core.
///
/// If an exception destroys the handle, the destructor cancels the fiber and waits for it.
/// Otherwise the fiber is detached and runs on, and an exception that then escapes it stops the
/// runtime. A handle that is default-constructed, moved from or joined is empty, and joining it
/// throws `Errc::kMisuse`.
template <class Result = void>
class Fiber {
 public:
  Fiber() = default;

  /// For `spawn`, and not for programs to call.
  explicit Fiber(sched::FiberState* state) : handle_{state} {}

  /// Parks until the fiber has ended, and returns its result or rethrows its exception. May be
  /// called once. If `Result` is not `void` and the fiber was unwound, throws `Errc::kCancelled`.
  Result join() {
    if constexpr (std::is_void_v<Result>) {
      handle_.join(nullptr, nullptr);
    } else {
      std::optional<Result> result;
      handle_.join(take, &result);
      if (!result) sched::report_missing_result();
      return std::move(*result);
    }
  }

  /// Parks until the fiber has ended, or returns false at the deadline. Does not join the fiber.
  [[nodiscard]] bool wait_until(Deadline deadline) const {
    return wait_any(deadline, *this).has_value();
  }
  [[nodiscard]] bool wait_for(Deadline timeout) const { return wait_until(timeout); }

  /// Unwinds the fiber and its children from where they park. Does not wait.
  void cancel() { handle_.cancel(); }

  Awaitable awaitable() const { return handle_.awaitable(); }

 private:
  static void take(void* place, void* into) {
    auto& result = *static_cast<std::optional<Result>*>(place);
    if (result) static_cast<std::optional<Result>*>(into)->emplace(std::move(*result));
  }

  sched::Handle handle_;
};

/// Starts a copy of `fn` as a fiber on this core. It first runs when the caller parks or yields.
template <FiberFunction Fn, class Result = sched::ResultOf<Fn>>
Fiber<Result> spawn(Fn&& fn) {
  return Fiber<Result>{sched::spawn<Result>(std::forward<Fn>(fn), nullptr, nullptr)};
}

template <FiberFunction Fn, class Result = sched::ResultOf<Fn>>
Fiber<Result> spawn(const FiberOptions& options, Fn&& fn) {
  return Fiber<Result>{sched::spawn<Result>(std::forward<Fn>(fn), nullptr, &options)};
}

/// What becomes of a group's other fibers when one throws.
enum class OnFailure {
  kLetOthersFinish,
  kCancelOthers,

  /// The failure is logged, and stops the runtime at once. For a group that is joined only at the
  /// end, such as that of a server's connections, where a failure would go unnoticed until then.
  kStopRuntime,
};

/// Fibers of one core that may use their parent's variables, because the group outlives them.
class FiberGroup {
 public:
  FiberGroup() : FiberGroup{OnFailure::kLetOthersFinish} {}
  explicit FiberGroup(OnFailure on_failure)
      : fiber_set_{.is_group = true,
                   .keeps_failure = on_failure != OnFailure::kStopRuntime,
                   .failure_cancels = on_failure == OnFailure::kCancelOthers} {}
  FiberGroup(const FiberGroup&) = delete;
  FiberGroup& operator=(const FiberGroup&) = delete;

  /// Parks until the fibers have ended. If an exception is leaving the scope, cancels them first.
  /// Otherwise a failure that no `join` has rethrown stops the runtime.
  ~FiberGroup();

  /// Starts a copy of `fn` as a fiber of the group. Its result is dropped.
  template <FiberFunction Fn>
  void spawn(Fn&& fn) {
    sched::spawn<void>(std::forward<Fn>(fn), &fiber_set_, nullptr);
    last_spawn_.set();
  }

  template <FiberFunction Fn>
  void spawn(const FiberOptions& options, Fn&& fn) {
    sched::spawn<void>(std::forward<Fn>(fn), &fiber_set_, &options);
    last_spawn_.set();
  }

  /// Parks until every fiber has ended, then rethrows the first failure. The group is reusable.
  void join();

  /// Parks until every fiber has ended, or returns false at the deadline.
  [[nodiscard]] bool wait_until(Deadline deadline) const {
    return wait_any(deadline, *this).has_value();
  }
  [[nodiscard]] bool wait_for(Deadline timeout) const { return wait_until(timeout); }

  /// Cancels the group's fibers, and any that are spawned before the next `join`. Does not wait.
  void cancel();

  Awaitable awaitable() const;

 private:
  sched::FiberSet fiber_set_;
  sched::ForkMark last_spawn_;
  int exceptions_at_birth_ = std::uncaught_exceptions();
};

/// Lets the other ready fibers of this core run.
void yield();

/// Names the calling fiber in dumps and messages. Keeps 31 bytes.
void set_fiber_name(std::string_view name);

/// Valid until the calling fiber ends or is renamed.
std::string_view fiber_name();

}  // namespace pippin
