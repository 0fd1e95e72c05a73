#pragma once

#include <string>

#include <pippin/function_ref.h>

#include "rdma/node/fabric_server.h"

namespace pippin::rdma {

/// Serves a memory node on the calling fiber until that is cancelled, and then saves it. `on_ready`
/// gets each URL once clients can connect.
void serve_memory_node(const NodeOptions& options, FunctionRef<void(const std::string&)> on_ready);

}  // namespace pippin::rdma
