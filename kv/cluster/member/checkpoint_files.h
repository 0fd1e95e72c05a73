#pragma once

#include <functional>
#include <set>

#include "kv/cluster/client/router.h"
#include "kv/cluster/member/agent.h"
#include "kv/gc/snapshot_file.h"

// The files in which a member of a cluster keeps its part of each checkpoint. Calls park.
namespace pippin::kv::cluster {

/// Returns the member's router for a store, or null if the member has none yet.
using RouterOf = std::function<Router*(const std::string& store)>;

std::string file_name_of(std::uint64_t id);
std::vector<std::uint64_t> ids_in(SnapshotFolder& folder);

/// The partitions of which the node is a copy, apart from those that are still being loaded.
std::vector<std::uint32_t> partitions_held(const Map& map, Instance node);

/// Writes the snapshot to `file`, keeping only the partitions that `written` lists. The snapshot's
/// gate must be open.
void write_partitions(HeapClient& client, Snapshot& snapshot, const Map& map,
                      const CheckpointFile& written, SnapshotWriter& file);

/// Loads these partitions into the member, each from the checkpoint that the map names.
void load_partitions(const AgentOptions& options, Instance self, const RouterOf& router_of,
                     const Map& map, const std::set<std::size_t>& partitions);

// Call one of the next two functions before other clients can connect, and before the data
// directory changes.

/// For a node that starts outside a cluster: throws if its data directory is a cluster member's,
/// unless the node has stores of its own to serve.
void check_may_run_alone(const std::string& url, const rdma::Options& fabric,
                         SnapshotFolder& folder);

/// Throws if the data directory is from another cluster. If the node has started from a current
/// memory image, saves the cluster's keys in that image as a checkpoint, since the image is out of
/// date once the member serves.
void prepare_to_join(const AgentOptions& options, const rdma::NodeStart& start);

}  // namespace pippin::kv::cluster
