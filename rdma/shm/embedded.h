#pragma once

#include "rdma/fabric.h"

namespace pippin::rdma::shm {

/// A memory node inside this process, for `clients` cores. It lasts as long as the fabric. A
/// `size` of 0 means the default. With `prefault` it parks, cancellably.
std::unique_ptr<Fabric> make_embedded_node(std::uint64_t size, std::uint32_t clients,
                                           bool prefault = false);

}  // namespace pippin::rdma::shm
