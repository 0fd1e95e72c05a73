#pragma once

#include <functional>

#include "net/channel.h"
#include "rpc/transport.h"

// How the transports that begin on a socket open a connection: as one to a memory node opens, and
// then the server says what it is.
namespace pippin::rpc {

/// Turns a connection whose peer is known into a link.
using Upgrade = std::function<std::unique_ptr<Link>(CoreContext&, net::Channel&)>;

/// The addresses of `HOST:PORT`.
std::vector<net::Address> hosts_of(const Endpoint& endpoint);

/// The client's side.
net::Channel connect_and_greet(std::span<const net::Address> addresses, const Endpoint& endpoint);

/// The server's side. Refuses an address beyond loopback unless there is a cluster secret.
std::unique_ptr<Listener> open_listener(const net::Address& address, const Endpoint& endpoint,
                                        Upgrade upgrade);

}  // namespace pippin::rpc
