#pragma once

#include "testing/sim/trial.h"

namespace pippin::sim {

/// Has the clients of the seed's scenario take locks instead. No two valid leases may conflict,
/// tokens must rise, everybody who lives must finish, and while no client is struck or delayed,
/// nobody may pass an earlier waiter.
Report run_lock_trial(std::uint64_t seed, const Constraints& constraints);

}  // namespace pippin::sim
