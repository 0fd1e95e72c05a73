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
    std::optional<Duration> checkpoint_period{};  ///< With one, the nodes have data directories.
    std::optional<std::uint64_t>
        free_memory{};  ///< What each new node has left, if it is nearly full.
  };

  /// One run of a memory node.
  struct Node {
    std::string url;
    std::shared_ptr<rdma::sim::MemoryNode> memory;
    std::shared_ptr<Disk> disk{};
    runtime::Runtime* agent = nullptr;
    bool is_leaving = false;       ///< At once, whatever it holds, as after a second signal.
    bool is_told_to_stop = false;  ///< As by a first signal.
    bool has_started = false;      ///< It is past the point at which it gives up on any failure.
    bool has_crashed = false;
    bool has_ended = false;
  };

  Cluster(runtime::Simulation& simulation, const Plan& plan)
      : simulation_{simulation}, plan_{plan} {}

  /// Any other compute node of the simulation is started here too.
  runtime::Runtime& launch(unsigned cores, std::function<void()> main, Duration clock_error = {});

  /// Throws what any of them has thrown. Returns whether all have finished.
  bool check_runtimes() const;

  /// With no `memory`, it has that of the plan.
  Node& add_node(std::uint64_t memory = 0);

  /// Starts the next run of one that has ended, at the same URL and on the same disk.
  Node& restart(const Node& ended);

  /// As by `kill -9`, or a loss of power. It reaches nothing any more.
  void crash(Node& node);

  /// The links to a node of one runtime, or with none, of all.
  static std::vector<rdma::sim::Link*> links_to(const Node& node, const runtime::Runtime* of);

  /// The latest run at each URL.
  std::vector<Node*> latest_runs();

  std::deque<Node>& nodes() { return nodes_; }
  etcd::SimulatedEtcd& etcd() { return etcd::SimulatedEtcd::of(simulation_, "simulated"); }

  /// As it is now, with no delay.
  kv::cluster::Map map() { return kv::cluster::Map::parse(etcd().value_of(kv::cluster::kMapKey)); }

  // These are for a fiber, and park.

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
