#pragma once

#include <pippin/net/udp.h>
#include <pippin/rpc/server.h>

#include "server/server.h"

// A server's listeners, for all its protocols.
namespace pippin::serve {

/// Listens as the server's settings say, calls `announce` with each protocol and the address that
/// it is bound to, and serves until it is cancelled.
void listen_and_serve(
    Server& server,
    FunctionRef<void(std::string_view protocol, const std::string& address)> announce);

/// Answers memcached's datagrams on the calling core, until it is cancelled.
void serve_datagrams(Server& server, net::UdpSocket& socket);

/// The methods that `kv::Remote` calls.
rpc::Handlers store_methods(Server& server);

}  // namespace pippin::serve
