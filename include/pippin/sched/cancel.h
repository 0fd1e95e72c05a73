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

/// A stretch of a fiber that is cancelled as a whole. The outermost is all of the fiber.
struct CancelScope {
  CancelScope* outer = nullptr;
  unsigned exceptions = 0;  ///< In flight when it began. With more, it is unwinding already.
  bool cancelled = false;
  bool shields = false;  ///< From the scopes outside.
  bool has_deadline = false;
  bool cut_short = false;  ///< A destructor cancelled children of it, and could not throw.
};

bool run_until(Time deadline, FunctionRef<void()> fn);

}  // namespace sched

/// Calls `fn`, and unwinds it if it still waits at the deadline. Returns its result in a
/// `std::optional`, which is empty if it was unwound; or without a result, whether it finished.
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

/// While one exists, the calling fiber is not unwound, except by a `with_timeout` that begins
/// later. For cleaning up, and for exchanges that must not be cut short.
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
