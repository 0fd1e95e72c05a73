#pragma once

#include "rdma/fabric.h"

namespace pippin::rdma::shm {

/// A memory node inside this process, for `clients` cores. It lasts as long as the fabric.
std::unique_ptr<Fabric> make_embedded_node(std::uint64_t size, std::uint32_t clients);

}  // namespace pippin::rdma::shm
