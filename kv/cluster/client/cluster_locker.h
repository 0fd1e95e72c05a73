#pragma once

#include "kv/cluster/client/router.h"

namespace pippin::kv::cluster {

/// The `Locker` for a cluster: the owner's side of `kv/cluster/client/lock_records.h`.
std::unique_ptr<Locker> open_cluster_locker(Router& router, std::chrono::milliseconds timeout);

}  // namespace pippin::kv::cluster
