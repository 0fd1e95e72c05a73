#pragma once

#include <pippin/net/udp.h>
#include <pippin/rpc/server.h>

#include "server/server.h"

// The ways into a server.
namespace pippin::serve {

/// Listens as the server's settings say, tells `announce` each protocol with its real address, and
/// serves until it is cancelled.
void listen_and_serve(
    Server& server,
    FunctionRef<void(std::string_view protocol, const std::string& address)> announce);

/// Answers memcached's datagrams on the calling core, until it is cancelled.
void serve_datagrams(Server& server, net::UdpSocket& socket);

/// The methods that `kv::Remote` calls.
rpc::Handlers store_methods(Server& server);

}  // namespace pippin::serve
