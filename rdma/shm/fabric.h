#pragma once

#include "rdma/fabric.h"
#include "rdma/node/fabric_server.h"
#include "rdma/shm/transport.h"

// Shared memory: a core executes its own verbs on a region that it has mapped.
namespace pippin::rdma::shm {

std::shared_ptr<Fabric> open_fabric(const Url& url, const Options& options,
                                    std::uint64_t embedded_memory);

/// As `open_fabric` for `shm://NAME`, but verbs go on working after the node has died.
std::shared_ptr<Fabric> open_lasting_fabric(const Url& url, const Options& options);

std::unique_ptr<FabricServer> open_server(runtime::Core& core, const Url& url,
                                          const NodeOptions& options);

/// Maps the memory that a fabric server of `shm` exports, for the node itself to work on.
Memory map_exported(const FabricServer& fabric_server, std::uint64_t size);

/// The address of the local socket for this user's `shm://NAME`. Each `kind` is a separate
/// namespace. `what` describes the server in error messages.
net::Address address_of(std::string_view name, std::string_view kind, std::string_view what);

/// Creates a zero-filled anonymous file that processes can share, sealed against resizing.
FileDescriptor make_file(std::uint64_t size);

}  // namespace pippin::rdma::shm
