#pragma once

#include <deque>
#include <functional>

#include "kv/cluster/agent.h"
#include "rdma/etcd/simulated.h"
#include "rdma/sim/memory_node.h"

namespace pippin::sim {

/// Simulated memory nodes, each with the real agent on a runtime of its own.
class Cluster {
 public:
  static constexpr std::string_view kUrl = "etcd://etcd:2379/simulated";

  struct Plan {
    unsigned copies = 1;
    std::chrono::milliseconds lease{};
    std::size_t partitions = 0;
    std::uint64_t memory = 0;
    rdma::sim::Settings network;
  };

  struct Node {
    std::string url;
    std::shared_ptr<rdma::sim::MemoryNode> memory;
    runtime::Runtime* agent = nullptr;
    bool is_leaving = false;       ///< At once, whatever it holds, as after a second signal.
    bool is_told_to_stop = false;  ///< As by a first signal.
  };

  Cluster(runtime::Simulation& simulation, const Plan& plan)
      : simulation_{simulation}, plan_{plan} {}

  /// Any other compute node of the simulation is started here too.
  runtime::Runtime& launch(unsigned cores, std::function<void()> main);

  /// Throws what any of them has thrown. Returns whether all have finished.
  bool check_runtimes() const;

  Node& add_node();
  std::deque<Node>& nodes() { return nodes_; }
  etcd::SimulatedEtcd& etcd() { return etcd::SimulatedEtcd::of(simulation_, "simulated"); }

  /// As it is now, with no delay.
  kv::cluster::Map map() { return kv::cluster::Map::parse(etcd().value_of(kv::cluster::kMapKey)); }

  // These are for a fiber, and park.

  kv::cluster::Map edit(FunctionRef<void(kv::cluster::Map&)> change);

  /// Waits until the map has the nodes that are not leaving, and nothing is left to copy.
  void await_calm(Duration longest);

 private:
  runtime::Simulation& simulation_;
  Plan plan_;
  std::deque<Node> nodes_;
  std::deque<std::function<void()>> mains_;
  std::vector<runtime::Runtime*> runtimes_;
};

}  // namespace pippin::sim
