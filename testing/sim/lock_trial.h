#pragma once

#include "testing/sim/trial.h"

namespace pippin::sim {

/// Runs the seed's scenario with clients that take locks instead of using a store. No two valid
/// leases may conflict, tokens must increase, and every surviving client must finish. If no fault
/// or delay is injected, no client may overtake an earlier waiter.
Report run_lock_trial(std::uint64_t seed, const Constraints& constraints);

}  // namespace pippin::sim
