#pragma once

#include <memory>
#include <span>
#include <string>

#include "rdma/transport.h"
#include "rdma/verbs/terms.h"

namespace pippin::rdma::verbs {

/// Connects to the node at `url`, using the invitation that it sent. Parks, cancellably.
std::unique_ptr<Transport> make_transport(runtime::Core& core, std::unique_ptr<Node> node,
                                          const Invitation& invitation,
                                          std::span<const Source> sources, const Options& options,
                                          const std::string& url);

}  // namespace pippin::rdma::verbs
