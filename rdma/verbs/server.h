#pragma once

#include <memory>
#include <span>

#include "rdma/node/fabric_server.h"
#include "rdma/verbs/device/source.h"

namespace pippin::rdma::verbs {

/// Takes control connections at `where`, and registers the whole region with one of `sources`.
std::unique_ptr<FabricServer> make_server(runtime::Core& core, const HostPort& where,
                                          std::span<const Source> sources,
                                          const NodeOptions& options);

}  // namespace pippin::rdma::verbs
