#pragma once

#include <concepts>
#include <memory>
#include <optional>
#include <type_traits>

#include <pippin/sched/future.h>

// Calls that would hold up a core, made on the runtime's pool of ordinary threads.
namespace pippin {

// Not for programs to name.
namespace runtime {
void send_to_pool(std::unique_ptr<sched::Task> task);
void run_in_pool(FunctionRef<void()> fn);
}  // namespace runtime

/// Parks until a thread of the pool has called `fn`, and returns its result or rethrows its
/// exception. `fn` may use the caller's variables: once `fn` has begun, the caller is not unwound
/// until `fn` ends.
template <std::invocable Fn>
auto run_blocking(Fn&& fn) {
  using Result = std::remove_cvref_t<std::invoke_result_t<Fn>>;
  if constexpr (std::is_void_v<Result>) {
    runtime::run_in_pool(fn);
  } else {
    std::optional<Result> result;
    runtime::run_in_pool([&] { result.emplace(fn()); });
    return std::move(*result);
  }
}

/// Starts `fn` on a thread of the pool. `fn` must own all that it uses, since the caller may stop
/// waiting.
template <std::invocable Fn>
Future<sched::ResultOf<Fn>> start_blocking(Fn fn) {
  return sched::hand_over(std::move(fn), runtime::send_to_pool);
}

}  // namespace pippin
