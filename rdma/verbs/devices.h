#pragma once

#include <vector>

#include "rdma/verbs/source.h"

namespace pippin::rdma::verbs {

/// The sources of every RoCE and InfiniBand port of this host that is up. Throws
/// `Errc::kUnavailable` if there is no RDMA device at all.
///
/// This is the first use of libibverbs, so it also sets the library up to be safe across `fork`.
std::vector<Source> find_sources();

}  // namespace pippin::rdma::verbs
