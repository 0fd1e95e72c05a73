#pragma once

#include <string>

#include <pippin/rdma/options.h>

#include "rdma/node/channel.h"
#include "rdma/node/requests.h"

// How a connection opens. On one host, each side checks that the other is the same user. Over a
// network, each proves by HMAC-SHA256 of both sides' nonces that it knows the cluster secret.
namespace pippin::rdma {

/// `options.secret`, else `PIPPIN_SECRET`, else empty.
std::string cluster_secret(const Options& options);

Process this_process();

/// The client's side. Throws `Errc::kDenied`.
void greet_node(Channel& channel, const std::string& secret);

/// The node's side. Returns the client's process, or throws `Errc::kDenied`.
Process greet_client(Channel& channel, const std::string& secret);

}  // namespace pippin::rdma
