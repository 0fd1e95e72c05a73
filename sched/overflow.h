#pragma once

#include "sched/fiber_state.h"

namespace pippin::sched {

/// Installs a handler that calls `die_of_overflow` when the calling thread faults in a stack's
/// guard. Other faults go to the previous handler. Also installs a terminate handler that explains
/// a `Cancelled` which ends in `std::terminate`. Cheap to call again.
void watch_for_overflows();

/// Aborts with a message that names the fiber.
[[noreturn]] void die_of_overflow(const FiberState& fiber) noexcept;

}  // namespace pippin::sched
