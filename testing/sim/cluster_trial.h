#pragma once

#include "testing/sim/trial.h"

namespace pippin::sim {

/// Runs the seed's workload on a cluster whose nodes and clients fail, join and leave. The cluster
/// must then heal, and must lose no data when nodes are killed until each key has one copy left.
Report run_cluster_trial(std::uint64_t seed, const Constraints& constraints);

}  // namespace pippin::sim
