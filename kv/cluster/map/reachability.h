#pragma once

#include <span>
#include <vector>

#include "kv/format/cluster_map.h"

namespace pippin::kv::cluster {

/// Returns the members that should count as up. A member is left out if most other members cannot
/// reach it, or if more clients complain about it than it serves. A member that has the last copy
/// of a partition is never left out, and at most half of the members are.
std::vector<MemberStatus> reachable_among(const Map& map, std::vector<MemberStatus> present,
                                          std::span<const Complaint> complaints);

}  // namespace pippin::kv::cluster
