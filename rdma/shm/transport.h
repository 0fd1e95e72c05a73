#pragma once

#include <memory>

#include "base/mapping.h"
#include "rdma/transport.h"
#include "runtime/core.h"

namespace pippin::rdma::shm {

/// A memory node as one process has it mapped.
struct Memory {
  Mapping region;
  Mapping mailboxes;
};

/// `memory` must outlive the transport.
std::unique_ptr<Transport> make_transport(runtime::Core& core, const Memory& memory,
                                          std::unique_ptr<Node> node, bool outlasts_node = false);

}  // namespace pippin::rdma::shm
