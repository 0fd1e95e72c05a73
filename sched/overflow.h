#pragma once

#include "sched/fiber_state.h"

namespace pippin::sched {

/// Makes a fault in a stack's guard, on the calling thread, end in `die_of_overflow`. Other faults
/// go to whatever handled them before. Likewise explains a `Cancelled` that ends in
/// `std::terminate`. Cheap to call again.
void watch_for_overflows();

/// Aborts with a message that names the fiber.
[[noreturn]] void die_of_overflow(const FiberState& fiber) noexcept;

}  // namespace pippin::sched
