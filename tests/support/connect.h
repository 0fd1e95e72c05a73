#pragma once

#include <string>

#include "rdma/batch.h"
#include "rdma/open/fabrics.h"

namespace pippin::test {

/// Joins a memory node from the calling core, until the runtime stops.
inline rdma::Connection& connect(const std::string& url, const rdma::Options& options = {}) {
  runtime::Core& core = runtime::Core::here();
  return core.start<rdma::Connection>(
      core, rdma::open_fabric(rdma::parse_fabric_url(url), options, 0), options);
}

/// Zeroed memory that is the same for every client of the node.
inline rdma::RemoteAddress scratch_area(rdma::Connection& connection) {
  return connection
      .ask({.kind = rdma::NodeRequest::Kind::kOpenArea,
            .size = 4 * kMiB,
            .name = rdma::Name{"test"}})
      .extent.start;
}

}  // namespace pippin::test
