#pragma once

#include "testing/sim/trial.h"

namespace pippin::sim {

/// Plays the seed's workload on a cluster whose nodes and clients fail, come and go. Then the
/// cluster must heal, and lose nothing with all nodes gone but for one copy of each key.
Report run_cluster_trial(std::uint64_t seed, const Constraints& constraints);

}  // namespace pippin::sim
