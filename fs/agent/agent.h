#pragma once

#include <pippin/function_ref.h>
#include <pippin/rdma/options.h>
#include <pippin/sched/time.h>

#include "etcd/client.h"
#include "fs/storage/disk.h"

namespace pippin::fs {

struct AgentOptions {
  /// The URLs at which clients and other agents reach this agent. In a cluster, the other agents
  /// use the last URL.
  std::vector<std::string> listen;
  std::string advertise{};  ///< If set, other agents use this URL instead of the last of `listen`.

  std::uint64_t size = 0;  ///< The size of the file system, if a new one is created.
  std::optional<etcd::ClusterUrl> cluster{};
  std::optional<Duration> lease{};  ///< In a cluster, the founding agent fixes the lease time.
  bool detaches = false;            ///< Turns a replica into an independent file system.
  unsigned chunks_in_flight = 16;

  /// Whether the agent's only client is in the same process, and so cannot outlive the agent.
  bool is_embedded = false;
  rdma::Options fabric{};
};

/// Serves a data directory on the calling core until the fiber is cancelled, and then publishes all
/// clients' logs. `on_ready` gets the agent's URLs once the agent serves clients.
void run_agent(Disk& disk, const AgentOptions& options,
               FunctionRef<void(std::span<const std::string>)> on_ready);

}  // namespace pippin::fs
