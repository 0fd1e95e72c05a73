#pragma once

#include "rdma/fabric.h"

// Shared memory: a core executes its own verbs on a region that it has mapped.
namespace pippin::rdma::shm {

std::shared_ptr<Fabric> open_fabric(const Url& url, const Options& options,
                                    std::uint64_t embedded_memory);

std::unique_ptr<Exporter> open_exporter(runtime::Core& core, const Url& url,
                                        const NodeOptions& options);

}  // namespace pippin::rdma::shm
