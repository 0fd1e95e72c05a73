#pragma once

#include <vector>

#include "rdma/verbs/source.h"

namespace pippin::rdma::verbs {

/// The sources of every RoCE and InfiniBand port of this host that is up. Throws
/// `Errc::kUnavailable` if there is no RDMA device at all.
///
/// It is the first use of libibverbs, and so also makes `fork` safe for all later ones.
std::vector<Source> find_sources();

}  // namespace pippin::rdma::verbs
