#pragma once

#include <memory>

#include "rdma/shm/permit.h"
#include "rdma/transport.h"
#include "runtime/core.h"

namespace pippin::rdma::shm {

/// `memory` must outlive the transport. Without a `permit`, the client cannot be fenced.
std::unique_ptr<Transport> make_transport(runtime::Core& core, const Memory& memory,
                                          std::unique_ptr<Node> node, Transport::Traits traits,
                                          std::unique_ptr<Permit> permit = {});

}  // namespace pippin::rdma::shm
