#pragma once

#include "etcd/client.h"
#include "kv/format/cluster_map.h"

namespace pippin::kv::cluster {

using etcd::Agreement;
using etcd::Locator;

inline constexpr std::string_view kMapKey = "map";
inline constexpr std::string_view kNodesPrefix = "nodes/";  ///< The node's URL follows.

inline constexpr std::string_view kComplaintsPrefix = "complaints/";  ///< A random number follows.
inline constexpr std::string_view kCheckpointKey = "checkpoint";

inline std::string presence_key(std::string_view url) {
  return std::string{kNodesPrefix}.append(url);
}

/// All that is agreed at one moment.
struct View {
  /// With `kMapKey` as the prefix, nobody is present.
  static View read(Agreement& agreement, std::string_view prefix = "");

  static View of(const Agreement::Snapshot& snapshot);

  /// As `read`, with a map. It waits out an election in etcd, and throws `Errc::kNotFound` if there
  /// is no such cluster.
  static View of_cluster(Agreement& agreement, const Locator& locator, std::string_view prefix);

  /// Stores `next` as the next epoch, unless the map has changed. Returns whether it did. The key
  /// `erased`, if there is one, goes at the same moment.
  bool propose(Agreement& agreement, Map next, std::string_view erased = {}) const;

  /// What the map should become. There must be one.
  Map plan() const;

  /// Null if it is absent.
  const Presence* presence_of(Instance node) const;

  /// Whether a partition that only this member has in a checkpoint is yet to be in another's.
  bool needs_checkpoints_of(Instance node) const;

  std::optional<Map> map;
  std::vector<Presence> present;
  Agreement::Mark mark;
  Agreement::Revision map_changed = 0;
  std::vector<Complaint> complaints{};
  CheckpointRecord checkpoint{};
  Agreement::Revision checkpoint_changed = 0;
};

/// Has `edit` change the map, as often as it takes, and returns the map with the change. Throws
/// `Errc::kNotFound` if there is no such cluster.
Map edit_map(Agreement& agreement, const Locator& locator, FunctionRef<void(Map&)> edit);

}  // namespace pippin::kv::cluster
