#pragma once

#include <memory>

#include "rdma/node/remote_node.h"
#include "rdma/transport.h"
#include "rdma/verbs/node_link.h"

namespace pippin::rdma::verbs {

/// The transport of a client that has joined `node`, and whose verbs go over `link`. Parks.
std::unique_ptr<Transport> make_transport(runtime::Core& core, std::unique_ptr<RemoteNode> node,
                                          std::shared_ptr<NodeLink> link,
                                          const Invitation& invitation, Duration timeout);

}  // namespace pippin::rdma::verbs
