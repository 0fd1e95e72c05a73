#pragma once

#include <span>

#include "kv/format/cluster_map.h"

namespace pippin::kv::cluster {

/// Returns what the map should become, given the members that are present. The version is left
/// unchanged. The result depends only on the arguments, so every node computes the same map.
///
/// A node becomes a copy only after it has been a learner and has been repaired. So a partition's
/// members in one map version always overlap with its members in the next, which fencing relies on.
///
/// A partition whose copies have all crashed is loaded from a checkpoint, preferably from
/// checkpoint `complete`. In a cluster with transactions, that happens only to all partitions at
/// once, or after `forget`.
Map plan(const Map& map, std::span<const MemberStatus> present, std::uint64_t complete = 0);

/// Whether a member that is down has come back on its data directory, as a new member.
bool has_restarted(const Map& map, const Member& member);

/// If partitions stay unavailable because `plan` will not roll back only them, says what the
/// operator can do. Otherwise the result is empty.
std::string advice_on_rollback(const Map& map);

/// Removes the members at `url` that are down. Partitions that had no other copy start again from a
/// checkpoint, or empty.
void forget(Map& map, std::string_view url);

}  // namespace pippin::kv::cluster
