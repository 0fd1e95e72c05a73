#pragma once

#include <algorithm>
#include <cstddef>
#include <exception>
#include <memory>
#include <new>
#include <optional>
#include <type_traits>
#include <utility>

#include <pippin/sched/wait_queue.h>

// How a callable and its result are kept on a fiber's own stack. Not for programs to name.
namespace pippin::sched {

template <class Fn>
using ResultOf = std::remove_cvref_t<std::invoke_result_t<std::decay_t<Fn>&>>;

/// A type-erased callable. Its storage, the `place`, holds a `std::optional` of the result, if
/// there is a result, and then the callable.
struct Body {
  std::size_t size;
  std::size_t alignment;
  void (*construct)(void* place, void* source);
  void (*run_and_destroy)(void* place);
  void (*destroy_result)(void* place);  ///< Null without a result.
};

template <class Fn, class Result>
class BodyOf {
  static constexpr bool kHasResult = !std::is_void_v<Result>;

  using Stored = std::decay_t<Fn>;
  using Slot = std::conditional_t<kHasResult, std::optional<Result>, char>;

  static constexpr std::size_t kOffset =
      kHasResult ? (sizeof(Slot) + alignof(Stored) - 1) / alignof(Stored) * alignof(Stored) : 0;

  static void* callable_in(void* place) { return static_cast<std::byte*>(place) + kOffset; }

  static void construct(void* place, void* source) {
    ::new (callable_in(place))
        Stored(std::forward<Fn>(*static_cast<std::remove_reference_t<Fn>*>(source)));
    if constexpr (kHasResult) ::new (place) Slot;
  }

  static void run_and_destroy(void* place) {
    struct Destroy {
      Stored& fn;
      ~Destroy() { fn.~Stored(); }
    } const stored{*static_cast<Stored*>(callable_in(place))};
    if constexpr (kHasResult) {
      static_cast<Slot*>(place)->emplace(stored.fn());
    } else {
      stored.fn();
    }
  }

  static void destroy_result(void* place) { std::destroy_at(static_cast<Slot*>(place)); }

 public:
  static constexpr Body kBody{kOffset + sizeof(Stored), std::max(alignof(Stored), alignof(Slot)),
                              construct, run_and_destroy, kHasResult ? destroy_result : nullptr};
};

/// A set of fibers that can be waited for together, and the first failure among them.
///
/// Only a handle or a `FiberGroup` reads that failure. Any other set belongs to a service, and an
/// exception that escapes one of its fibers stops the runtime.
struct FiberSet {
  bool has_ended() const { return first == nullptr; }

  FiberState* first = nullptr;
  FiberState* joiner = nullptr;
  const void* home = nullptr;
  std::exception_ptr failure{};
  mutable WaitQueue watchers{};  ///< Fibers that wait for the set to end, without joining it.
  bool cancelled = false;        ///< New fibers start cancelled too, until the set is joined.
  bool is_group = false;
  bool keeps_failure = false;
  bool failure_cancels = false;
};

}  // namespace pippin::sched
