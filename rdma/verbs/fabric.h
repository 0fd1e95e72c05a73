#pragma once

#include "rdma/fabric.h"
#include "rdma/node/fabric_server.h"

// RDMA devices, through libibverbs and librdmacm.
namespace pippin::rdma::verbs {

std::shared_ptr<Fabric> open_fabric(const Url& url, const Options& options,
                                    std::uint64_t embedded_memory);

std::unique_ptr<FabricServer> open_server(runtime::Core& core, const Url& url,
                                          const NodeOptions& options);

}  // namespace pippin::rdma::verbs
