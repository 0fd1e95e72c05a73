#pragma once

#include "rdma/fabric.h"
#include "rdma/node/fabric_server.h"

namespace pippin::rdma {

/// Throws `Errc::kInvalidArgument` unless the scheme is that of a fabric.
Url parse_fabric_url(std::string_view text);

/// Call on a fiber. `embedded_memory` is the size of the node if the URL creates one in this
/// process, or 0 for the default.
std::shared_ptr<Fabric> open_fabric(const Url& url, const Options& options,
                                    std::uint64_t embedded_memory);

/// Returns a server for each URL in `options`. They all export the same region.
std::vector<std::unique_ptr<FabricServer>> open_servers(runtime::Core& core,
                                                        const NodeOptions& options);

}  // namespace pippin::rdma
