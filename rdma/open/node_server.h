#pragma once

#include <string>

#include <pippin/function_ref.h>

#include "rdma/node/fabric_server.h"

namespace pippin::rdma {

/// Serves a memory node on the calling fiber until the fiber is cancelled, and then saves the node.
/// `on_ready` is called with each URL once clients can connect.
void serve_memory_node(const NodeOptions& options, FunctionRef<void(const std::string&)> on_ready);

}  // namespace pippin::rdma
