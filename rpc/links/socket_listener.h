#pragma once

#include <functional>

#include "net/channel.h"
#include "rpc/transport.h"

// Connection setup for the transports that start on a socket. The handshake is the same as with a
// memory node, and then the server identifies itself as an RPC server and names its transport.
namespace pippin::rpc {

/// Turns an authenticated connection into a link.
using Upgrade = std::function<std::unique_ptr<Link>(CoreContext&, net::Channel&)>;

/// The addresses of `HOST:PORT`.
std::vector<net::Address> hosts_of(const Endpoint& endpoint);

/// The client's side: connects, authenticates, and checks the server's protocol and transport.
net::Channel connect_and_greet(std::span<const net::Address> addresses, const Endpoint& endpoint);

/// The server's side. Refuses an address beyond loopback unless there is a cluster secret.
std::unique_ptr<Listener> open_listener(const net::Address& address, const Endpoint& endpoint,
                                        Upgrade upgrade);

}  // namespace pippin::rpc
