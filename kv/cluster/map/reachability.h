#pragma once

#include <span>
#include <vector>

#include "kv/format/cluster_map.h"

namespace pippin::kv::cluster {

/// Those that are to count as up. It leaves out a member that most other members cannot reach, or
/// more clients than it serves; but none that has a last copy, and at most half of all.
std::vector<MemberStatus> reachable_among(const Map& map, std::vector<MemberStatus> present,
                                          std::span<const Complaint> complaints);

}  // namespace pippin::kv::cluster
