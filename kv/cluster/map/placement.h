#pragma once

#include "kv/format/cluster_map.h"

namespace pippin::kv::cluster {

/// The members that should have a partition. The first should be its primary.
using Wanted = std::vector<Instance>;

/// Returns the wanted members of each partition. Each member that is up gets copies in proportion
/// to its memory, and a change of members moves few partitions.
std::vector<Wanted> place_partitions(const Map& map);

}  // namespace pippin::kv::cluster
