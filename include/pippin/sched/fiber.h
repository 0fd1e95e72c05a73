#pragma once

#include <concepts>
#include <cstddef>
#include <exception>
#include <new>
#include <string_view>
#include <type_traits>
#include <utility>

namespace pippin {

/// Thrown by a call that parks, to unwind a fiber whose runtime or group is stopping. It is no
/// `std::exception`, so that ordinary handlers let it pass; `catch (...)` should rethrow it.
struct Cancelled {};

/// What a fiber can run: a callable without parameters. Its result is dropped.
template <class Fn>
concept FiberFunction = std::invocable<std::decay_t<Fn>&>;

namespace sched {

struct FiberState;

/// Tells the scheduler how to keep a callable on the fiber's own stack.
struct Body {
  std::size_t size;
  std::size_t alignment;
  void (*construct)(void* place, void* source);
  void (*run_and_destroy)(void* place);
};

template <class Fn, class Stored = std::decay_t<Fn>>
inline constexpr Body kBodyOf{
    sizeof(Stored), alignof(Stored),
    [](void* place, void* source) {
      ::new (place) Stored(std::forward<Fn>(*static_cast<std::remove_reference_t<Fn>*>(source)));
    },
    [](void* place) {
      struct Destroy {
        Stored& fn;
        ~Destroy() { fn.~Stored(); }
      } const stored{*static_cast<Stored*>(place)};
      stored.fn();
    }};

/// The fibers that somebody will wait for, and the first failure among them.
struct Family {
  FiberState* first = nullptr;
  FiberState* joiner = nullptr;
  const void* home = nullptr;
  std::exception_ptr failure;
  bool cancelled = false;  ///< So is any fiber that enters, until the wait for them ends.
};

FiberState* spawn(const Body& body, void* source, Family* family);

template <class Fn>
FiberState* spawn(Fn&& fn, Family* family) {
  if constexpr (std::is_function_v<std::remove_reference_t<Fn>>) {
    return sched::spawn(&fn, family);
  } else {
    return spawn(kBodyOf<Fn>, const_cast<std::remove_cvref_t<Fn>*>(&fn), family);
  }
}

}  // namespace sched

/// The handle of a fiber, for use on that fiber's core. Dropping it lets the fiber run on by
/// itself; an exception that then escapes the fiber stops the runtime, and `run` rethrows it.
class Fiber {
 public:
  Fiber() = default;
  Fiber(Fiber&& other) noexcept : state_{std::exchange(other.state_, nullptr)} {}
  Fiber& operator=(Fiber other) noexcept {
    std::swap(state_, other.state_);
    return *this;
  }
  ~Fiber() {
    if (state_ != nullptr) detach();
  }

  /// Parks until the fiber has ended, and rethrows what it threw. May be called once.
  void join();

 private:
  template <FiberFunction Fn>
  friend Fiber spawn(Fn&& fn);

  explicit Fiber(sched::FiberState* state) : state_{state} {}
  void detach() noexcept;

  sched::FiberState* state_ = nullptr;
};

/// Starts a copy of `fn` as a fiber on this core. It first runs when the caller parks or yields.
template <FiberFunction Fn>
Fiber spawn(Fn&& fn) {
  return Fiber{sched::spawn(std::forward<Fn>(fn), nullptr)};
}

/// Fibers of one core that may use their parent's variables, because the group outlives them.
class FiberGroup {
 public:
  FiberGroup() = default;
  FiberGroup(const FiberGroup&) = delete;
  FiberGroup& operator=(const FiberGroup&) = delete;

  /// Parks until the fibers have ended. If an exception is leaving the scope, cancels them first.
  ~FiberGroup();

  /// Starts a copy of `fn` as a fiber of the group.
  template <FiberFunction Fn>
  void spawn(Fn&& fn) {
    sched::spawn(std::forward<Fn>(fn), &family_);
  }

  /// Parks until every fiber has ended, then rethrows the first failure. The group is reusable.
  void join();

 private:
  sched::Family family_;
};

/// Lets the other ready fibers of this core run.
void yield();

/// Names the calling fiber in messages, such as that of a stack overflow. Keeps 31 bytes.
void set_fiber_name(std::string_view name);

}  // namespace pippin
