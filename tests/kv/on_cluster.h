#pragma once

#include <gtest/gtest.h>

#include "base/scope_guard.h"
#include "testing/sim/cluster.h"

namespace pippin::kv::cluster {

/// Calls `work` on a client of a simulated cluster, whose nodes have 8 MiB and a lease of 100 ms.
inline void on_cluster(unsigned nodes, unsigned copies, FunctionRef<void(sim::Cluster&)> work,
                       std::uint64_t seed = 1, std::optional<Duration> checkpoint_period = {}) {
  using namespace std::chrono_literals;
  runtime::Simulation simulation{seed};
  sim::Cluster cluster{simulation,
                       {copies, 100ms, 64, 8 * kMiB, {.max_clients = 64}, checkpoint_period}};
  cluster.launch(1, [&] {
    const ScopeGuard dismiss{[&] {
      for (sim::Cluster::Node& node : cluster.nodes()) node.is_leaving = true;
    }};
    for (unsigned i = 0; i < nodes; ++i) cluster.add_node();
    cluster.await_calm(10s);
    work(cluster);
  });
  simulation.run(Time{10min});
  EXPECT_TRUE(cluster.check_runtimes());
}

}  // namespace pippin::kv::cluster
