#pragma once

#include "kv/cluster/client/routing_table.h"

namespace pippin::kv::cluster {

/// Fills `page` with the next keys from all nodes, taking each key from its primary, and returns
/// the position after those keys. The position names no node, so keys that move between nodes do
/// not disturb a walk. Parks.
Position read_merged_page(const RoutingTable::MapGuard& guard, Page& page, std::size_t wanted);

}  // namespace pippin::kv::cluster
