#pragma once

#include "etcd/client.h"
#include "kv/format/cluster_map.h"

namespace pippin::kv::cluster {

using etcd::ClusterUrl;
using etcd::EtcdClient;

inline constexpr std::string_view kMapKey = "map";
inline constexpr std::string_view kNodesPrefix = "nodes/";  ///< The node's URL follows.

inline constexpr std::string_view kComplaintsPrefix = "complaints/";  ///< A random number follows.
inline constexpr std::string_view kCheckpointKey = "checkpoint";

inline std::string status_key(std::string_view url) {
  return std::string{kNodesPrefix}.append(url);
}

/// Everything that etcd holds about a cluster, as of one moment.
struct ClusterState {
  /// With `kMapKey` as the prefix, only the map is read, and `present` is empty.
  static ClusterState read(EtcdClient& etcd_client, std::string_view prefix = "");

  static ClusterState of(const EtcdClient::Snapshot& snapshot);

  /// As `read`, but the result always has a map. It waits out an election in etcd, and throws
  /// `Errc::kNotFound` if there is no such cluster.
  static ClusterState of_cluster(EtcdClient& etcd_client, const ClusterUrl& locator,
                                 std::string_view prefix);

  /// Stores `next` as the next map version, unless the map has changed since this state was read.
  /// Returns whether it did. If `erased` is not empty, that key is removed in the same transaction.
  bool propose(EtcdClient& etcd_client, Map next, std::string_view erased = {}) const;

  /// What the map should become. `map` must be set.
  Map plan() const;

  /// Null if the node has no status in etcd.
  const MemberStatus* status_of(Instance node) const;

  /// Whether this member's checkpoint files are still needed: another member with a data directory
  /// is a copy of some partition, but no other member has that partition in the latest complete
  /// checkpoint yet.
  bool needs_checkpoints_of(Instance node) const;

  std::optional<Map> map;
  std::vector<MemberStatus> present;
  EtcdClient::Mark mark;
  EtcdClient::Revision map_changed = 0;
  std::vector<Complaint> complaints{};
  CheckpointRecord checkpoint{};
  EtcdClient::Revision checkpoint_changed = 0;
};

/// Applies `edit` to the map in etcd, and retries until a read shows a map that `edit` leaves
/// unchanged. Returns that map. Throws `Errc::kNotFound` if there is no such cluster.
Map edit_map(EtcdClient& etcd_client, const ClusterUrl& locator, FunctionRef<void(Map&)> edit);

}  // namespace pippin::kv::cluster
