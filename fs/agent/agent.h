#pragma once

#include <pippin/function_ref.h>
#include <pippin/rdma/options.h>
#include <pippin/sched/time.h>

#include "etcd/client.h"
#include "fs/storage/disk.h"

namespace pippin::fs {

struct AgentOptions {
  /// Where clients and other agents reach it. In a cluster, the last is for the others.
  std::vector<std::string> listen;
  std::string advertise{};  ///< In the place of that.

  std::uint64_t size = 0;  ///< Of a new file system.
  std::optional<etcd::ClusterUrl> cluster{};
  std::optional<Duration> lease{};  ///< In a cluster, the founder fixes it.
  bool detaches = false;            ///< Makes a replica a file system of its own.
  unsigned chunks_in_flight = 16;

  /// Whether its only client is in its own process, and so cannot outlive it.
  bool is_embedded = false;
  rdma::Options fabric{};
};

/// Serves a data directory on the calling core, until the fiber is cancelled; it then publishes all
/// logs. `on_ready` gets the URLs once it serves clients.
void run_agent(Disk& disk, const AgentOptions& options,
               FunctionRef<void(std::span<const std::string>)> on_ready);

}  // namespace pippin::fs
