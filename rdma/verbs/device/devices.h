#pragma once

#include <vector>

#include <pippin/function_ref.h>

#include "rdma/verbs/device/source.h"
#include "rdma/verbs/ibv/owned.h"

namespace pippin::rdma::verbs {

/// Calls `visit` with each RDMA device of this host. Throws `Errc::kUnavailable` if there is none.
///
/// This is the first use of libibverbs, so it also sets the library up to be safe across `fork`.
void for_each_device(FunctionRef<void(ibv_device&)> visit);

/// Why Pippin cannot use a device of this kind at all; empty for RoCE and InfiniBand.
std::string_view why_skipped(const ibv_device& device);

/// The sources of every RoCE and InfiniBand port of this host that is up. It blocks for
/// milliseconds, and throws as `for_each_device` does.
std::vector<Source> scan_sources();

/// The same for a fiber, which parks during a scan. A scan's result is kept for a second.
std::vector<Source> find_sources();

}  // namespace pippin::rdma::verbs
