#pragma once

#include <functional>

#include <pippin/kv/store.h>

#include "kv/cluster/view.h"
#include "rdma/seats.h"

namespace pippin::kv::cluster {

/// Finds the store in the cluster's map, or adds it. Returns what starts each core's share. Parks.
std::function<void(rdma::Seats::Seat&)> prepare_seats(const rdma::Url& url, const Options& options);

}  // namespace pippin::kv::cluster
