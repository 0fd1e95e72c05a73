#pragma once

#include "kv/cluster/client/routing_table.h"

namespace pippin::kv::cluster {

/// Fills `page` with the next keys of all nodes, each from its primary, and returns the position
/// after them. That names no node, so a walk is not disturbed by keys that move. Parks.
Position read_merged_page(const RoutingTable::MapGuard& guard, Page& page, std::size_t wanted);

}  // namespace pippin::kv::cluster
