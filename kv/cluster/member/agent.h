#pragma once

#include <optional>
#include <string>

#include <pippin/sched/sync.h>

#include "kv/cluster/map/cluster_state.h"
#include "kv/node/node_checkpoints.h"

namespace pippin::kv::cluster {

struct AgentOptions {
  bool saves_memory() const { return checkpoints.folder != nullptr; }

  ClusterUrl cluster;
  std::string url;  ///< Where clients and other members reach the memory node.
  rdma::Options fabric{};

  // The first node sets these for the cluster. A later node is refused if it asks for other values.
  std::optional<unsigned> copies{};
  std::optional<std::chrono::milliseconds> lease{};

  CheckpointOptions checkpoints{};  ///< Without a folder, the node has no data directory.
  std::uint64_t folder = 0;         ///< As `rdma::NodeStart` has it.

  std::shared_ptr<const std::string> outage{};  ///< As `rdma::NodeOptions` has it.

  std::size_t partitions = 1024;
  bool logs = true;
};

[[noreturn]] void report_other_cluster(const AgentOptions& options);

/// Makes a running memory node a member of a cluster. The agent keeps the node's lease in etcd,
/// takes part in changing the map, and runs a `Repairer` for each store. It accesses the node as
/// any client does. `on_joined` is called once the map has the node.
///
/// After `is_to_leave` is set, the call returns as soon as the node can stop without losing a key.
/// If the fiber is cancelled, the node leaves at once, even if it holds the last copy of some keys.
void run_agent(const AgentOptions& options, const Event& is_to_leave,
               FunctionRef<void()> on_joined);

}  // namespace pippin::kv::cluster
