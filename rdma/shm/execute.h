#pragma once

#include "rdma/verb.h"

namespace pippin::rdma::shm {

/// Does with the CPU what a NIC would do with these verbs, in order. Others may be doing the same
/// to the region, from any thread or process.
void execute(std::byte* region, Doorbell verbs);

}  // namespace pippin::rdma::shm
