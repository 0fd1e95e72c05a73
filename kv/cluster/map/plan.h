#pragma once

#include <span>

#include "kv/format/cluster_map.h"

namespace pippin::kv::cluster {

/// What the map should become, apart from its epoch, given who is present. It depends on nothing
/// else, so every node comes to the same.
///
/// A node becomes a copy only through being a learner that was mended. So the members of a
/// partition in one epoch always overlap with those in the next, which fencing relies on.
///
/// A partition whose copies have all crashed is loaded from a checkpoint: from the `complete` one,
/// as far as that goes.
Map plan(const Map& map, std::span<const MemberStatus> present, std::uint64_t complete = 0);

/// Gives up the keys of which only members that are down at `url` have a copy. They start again
/// from a checkpoint, or empty.
void forget(Map& map, std::string_view url);

}  // namespace pippin::kv::cluster
