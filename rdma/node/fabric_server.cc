#include "rdma/node/fabric_server.h"

#include "base/fail.h"
#include "net/handshake.h"

namespace pippin::rdma {

net::Socket listen_for_clients(const net::Address& address, const NodeOptions& options) {
  net::require_secret_beyond_loopback(address, net::cluster_secret(options.fabric.secret),
                                      options.url);
  try {
    return net::Socket::bind(address, SOCK_STREAM);
  } catch (const Error& error) {
    fail(Errc::kUnavailable,
         "cannot listen on {}: {}; give --listen another, or stop what is there", options.url,
         error.what());
  }
}

}  // namespace pippin::rdma
