#pragma once

#include <deque>
#include <functional>

#include "etcd/simulated.h"
#include "kv/cluster/member/agent.h"
#include "rdma/sim/memory_node.h"
#include "testing/sim/disk.h"

namespace pippin::sim {

/// Simulated memory nodes, each with the real agent on a runtime of its own.
class Cluster {
 public:
  static constexpr std::string_view kUrl = "etcd://etcd:2379/simulated";

  struct Plan {
    unsigned copies = 1;  ///< With 0, the nodes have no agent, and form no cluster.
    std::chrono::milliseconds lease{};
    std::size_t partitions = 0;
    std::uint64_t memory = 0;
    rdma::sim::Settings network;
    std::optional<Duration> checkpoint_period{};  ///< If set, the nodes have data directories.
    std::optional<std::uint64_t>
        free_memory{};  ///< If set, each new node starts nearly full, with this many bytes free.
  };

  /// One run of a memory node, from its start until it stops or crashes.
  struct Node {
    std::string url;
    std::shared_ptr<rdma::sim::MemoryNode> memory;
    std::shared_ptr<Disk> disk{};
    runtime::Runtime* agent = nullptr;
    bool is_leaving = false;       ///< Stops at once, whatever it holds, as after a second signal.
    bool is_told_to_stop = false;  ///< Asked to stop gracefully, as by a first signal.
    bool has_started = false;      ///< Past startup, during which any failure ends the node.
    bool has_crashed = false;
    bool has_ended = false;
  };

  Cluster(runtime::Simulation& simulation, const Plan& plan)
      : simulation_{simulation}, plan_{plan} {}

  /// Starts a runtime. Every compute node of the simulation is started through this function too.
  runtime::Runtime& launch(unsigned cores, std::function<void()> main, Duration clock_error = {});

  /// Rethrows the failure of any launched runtime. Returns whether all have finished.
  bool check_runtimes() const;

  /// If `memory` is 0, the node gets `Plan::memory`.
  Node& add_node(std::uint64_t memory = 0);

  /// Restarts a node that has ended, at the same URL and on the same disk.
  Node& restart(const Node& ended);

  /// Crashes the node, as by `kill -9` or a loss of power, and cuts all its connections.
  void crash(Node& node);

  /// The links to `node` from the runtime `of`, or from all runtimes if `of` is null.
  static std::vector<rdma::sim::Link*> links_to(const Node& node, const runtime::Runtime* of);

  /// The latest run at each URL.
  std::vector<Node*> latest_runs();

  std::deque<Node>& nodes() { return nodes_; }
  etcd::SimulatedEtcd& etcd() { return etcd::SimulatedEtcd::of(simulation_, "simulated"); }

  /// The map that etcd holds right now, read with no simulated delay.
  kv::cluster::Map map() { return kv::cluster::Map::parse(etcd().value_of(kv::cluster::kMapKey)); }

  // The functions below must be called on a fiber, and park.

  kv::cluster::ClusterState state() { return kv::cluster::ClusterState::read(*etcd().connect()); }
  kv::cluster::Map edit(FunctionRef<void(kv::cluster::Map&)> change);

  /// Waits until the map has the nodes that are not leaving, and nothing is left to copy.
  void await_calm(Duration longest);

 private:
  Node& start(std::string url, std::uint64_t memory, std::shared_ptr<Disk> disk);
  void serve(Node& node) const;
  void stop(Node& node) const;

  runtime::Simulation& simulation_;
  Plan plan_;
  std::deque<Node> nodes_;
  std::deque<std::function<void()>> mains_;
  std::vector<runtime::Runtime*> runtimes_;
};

}  // namespace pippin::sim
