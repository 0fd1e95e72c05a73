#pragma once

#include <functional>
#include <set>

#include "kv/cluster/client/router.h"
#include "kv/cluster/member/agent.h"
#include "kv/gc/snapshot_file.h"

// The files in which a member of a cluster keeps its part of each checkpoint. Calls park.
namespace pippin::kv::cluster {

/// The member's router for a store. Null if it has none yet.
using RouterOf = std::function<Router*(const std::string& store)>;

std::string file_name_of(std::uint64_t id);
std::vector<std::uint64_t> ids_in(SnapshotFolder& folder);

/// The partitions of which the node is a copy, apart from those that are still being loaded.
std::vector<std::uint32_t> partitions_held(const Map& map, Instance node);

/// Reads the snapshot, whose gate is open, into the file that `written` describes.
void write_partitions(HeapClient& client, Snapshot& snapshot, const Map& map,
                      const CheckpointFile& written, SnapshotWriter& file);

/// Loads these partitions into the member, each from the checkpoint that the map names.
void load_partitions(const AgentOptions& options, Instance self, const RouterOf& router_of,
                     const Map& map, const std::set<std::size_t>& partitions);

// Call one of these two before other clients can connect, and before the data directory changes.

/// Refuses a member's directory, unless the node has stores of its own to serve.
void check_may_run_alone(const std::string& url, const rdma::Options& fabric,
                         SnapshotFolder& folder);

/// Refuses the directory of another cluster. It keeps what the member's image has of the
/// cluster's keys as a checkpoint, since the image is out of date once the member serves.
void prepare_to_join(const AgentOptions& options, const rdma::NodeStart& start);

}  // namespace pippin::kv::cluster
