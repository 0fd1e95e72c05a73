#pragma once

#include "rdma/fabric.h"
#include "rdma/node/fabric_server.h"
#include "rdma/shm/transport.h"

// TCP: the memory node's cores execute the verbs. A client has one connection, which also carries
// its node requests and its messages. The client is a member for as long as that connection is
// open.
namespace pippin::rdma::tcp {

std::shared_ptr<Fabric> open_fabric(const Url& url, const Options& options,
                                    std::uint64_t embedded_memory);

std::unique_ptr<FabricServer> open_server(runtime::Core& core, const Url& url,
                                          const NodeOptions& options);

/// Serves over TCP a region that `shm` clients also use. `memory` has mailboxes for `max_clients`.
std::unique_ptr<FabricServer> export_memory(const Url& url, const NodeOptions& options,
                                            shm::Memory memory, std::uint32_t max_clients);

}  // namespace pippin::rdma::tcp
