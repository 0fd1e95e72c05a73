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

/// All that is agreed at one moment.
struct ClusterState {
  /// With `kMapKey` as the prefix, nobody is present.
  static ClusterState read(EtcdClient& etcd_client, std::string_view prefix = "");

  static ClusterState of(const EtcdClient::Snapshot& snapshot);

  /// As `read`, with a map. It waits out an election in etcd, and throws `Errc::kNotFound` if there
  /// is no such cluster.
  static ClusterState of_cluster(EtcdClient& etcd_client, const ClusterUrl& locator,
                                 std::string_view prefix);

  /// Stores `next` as the next epoch, unless the map has changed. Returns whether it did. The key
  /// `erased`, if there is one, goes at the same moment.
  bool propose(EtcdClient& etcd_client, Map next, std::string_view erased = {}) const;

  /// What the map should become. There must be one.
  Map plan() const;

  /// Null if it is absent.
  const MemberStatus* status_of(Instance node) const;

  /// Whether a partition that only this member has in a checkpoint is yet to be in another's.
  bool needs_checkpoints_of(Instance node) const;

  std::optional<Map> map;
  std::vector<MemberStatus> present;
  EtcdClient::Mark mark;
  EtcdClient::Revision map_changed = 0;
  std::vector<Complaint> complaints{};
  CheckpointRecord checkpoint{};
  EtcdClient::Revision checkpoint_changed = 0;
};

/// Has `edit` change the map, as often as it takes, and returns the map with the change. Throws
/// `Errc::kNotFound` if there is no such cluster.
Map edit_map(EtcdClient& etcd_client, const ClusterUrl& locator, FunctionRef<void(Map&)> edit);

}  // namespace pippin::kv::cluster
