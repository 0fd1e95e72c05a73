#pragma once

#include <optional>
#include <string>

#include "kv/cluster/view.h"

namespace pippin::kv::cluster {

struct AgentOptions {
  Locator cluster;
  std::string url;  ///< At which everybody reaches the memory node.
  rdma::Options fabric{};

  // The first node fixes these. A later one is refused if it asks for others.
  std::optional<unsigned> copies{};
  std::optional<std::chrono::milliseconds> lease{};

  std::size_t partitions = 1024;
  bool logs = true;
};

/// Makes a running memory node a member of a cluster, until the fiber is cancelled; it then takes
/// leave in good order. It keeps the node's lease in etcd, takes its turn at changing the map, and
/// runs the node's menders. It reaches the node as any client does. `on_joined` is called once the
/// map has the node.
[[noreturn]] void run_agent(const AgentOptions& options, FunctionRef<void()> on_joined);

}  // namespace pippin::kv::cluster
