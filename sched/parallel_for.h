#pragma once

#include <algorithm>

#include <pippin/error.h>

#include "sched/scheduler.h"

namespace pippin {

constexpr std::size_t kMostParallelFibers = 64;

/// Calls `work(i)` for each `i` below `count`, on several fibers, so that the calls share their
/// round trips. Parks until all have ended, and rethrows a failure, after which no call begins. The
/// extra fibers get the attributes `inherited`, and are cancelled if the caller is.
inline void parallel_for(sched::Scheduler& scheduler, sched::InheritedAttributes inherited,
                         std::size_t count, FunctionRef<void(std::size_t)> work) {
  std::size_t next = 0;
  std::exception_ptr failure;
  const auto take_turns = [&] {
    try {
      while (next < count && !failure) work(next++);
    } catch (const Cancelled&) {
      if (!failure) failure = std::current_exception();
    } catch (...) {
      // A real error says more than a cancellation, so it replaces any earlier failure.
      failure = std::current_exception();
    }
  };
  sched::FiberSet helpers;
  try {
    for (std::size_t i = 1; i < std::min(count, kMostParallelFibers); ++i) {
      scheduler.spawn(helpers, inherited, take_turns);
    }
  } catch (const Error&) {
    // No more fibers can be spawned. The caller and the fibers so far do all the work.
  }
  take_turns();
  if (!helpers.has_ended()) scheduler.wait_for(helpers);
  if (failure) std::rethrow_exception(failure);
}

/// The same for work that has no point of cancellation.
inline void parallel_for(sched::Scheduler& scheduler, std::size_t count,
                         FunctionRef<void(std::size_t)> work) {
  parallel_for(scheduler, {sched::Role::kService, scheduler.current().inherited.priority}, count,
               work);
}

}  // namespace pippin
