#pragma once

#include <concepts>
#include <optional>
#include <type_traits>

#include <pippin/function_ref.h>
#include <pippin/sched/time.h>

namespace pippin {

/// Thrown by a call that parks, to unwind a fiber that was cancelled or has run out of time. It is
/// no `std::exception`, so that ordinary handlers let it pass; `catch (...)` should rethrow it.
struct Cancelled {};

namespace sched {

/// A section of a fiber's code that is cancelled as a unit. The outermost scope is the whole fiber.
struct CancelScope {
  CancelScope* outer = nullptr;
  /// The exceptions in flight on entry. With more in flight, the scope is unwinding already.
  unsigned exceptions = 0;
  bool cancelled = false;
  bool shields = false;  ///< Blocks the cancellation of the enclosing scopes.
  bool has_deadline = false;
  /// A destructor cancelled the scope's child fibers, and could not throw `Cancelled`.
  bool cut_short = false;
};

bool run_until(Time deadline, FunctionRef<void()> fn);

}  // namespace sched

/// Calls `fn`, and unwinds it if it still waits at the deadline. Returns its result in a
/// `std::optional`, which is empty if `fn` was unwound. If `fn` returns `void`, returns whether it
/// finished.
template <std::invocable Fn>
[[nodiscard]] auto with_timeout(Deadline deadline, Fn&& fn) {
  using Result = std::remove_cvref_t<std::invoke_result_t<Fn>>;
  if constexpr (std::is_void_v<Result>) {
    return sched::run_until(deadline.time(), fn);
  } else {
    std::optional<Result> result;
    const bool finished = sched::run_until(deadline.time(), [&] { result.emplace(fn()); });
    return finished && result ? std::optional<Result>{std::in_place, std::move(*result)}
                              : std::optional<Result>{};
  }
}

/// While a `Shield` exists, the calling fiber is not unwound, except by a `with_timeout` inside the
/// shield. Use it for cleanup, and for exchanges that must not be cut short.
class Shield {
 public:
  Shield();
  Shield(const Shield&) = delete;
  Shield& operator=(const Shield&) = delete;
  ~Shield();

 private:
  sched::CancelScope scope_{.shields = true};
};

}  // namespace pippin
