#pragma once

#include <string>

#include "net/channel.h"
#include "net/process.h"

// The handshake that opens a connection. On a Unix socket, each side checks that the other runs as
// the same user. Over a network, each proves that it knows the cluster secret, with an HMAC-SHA256
// of both sides' nonces.
namespace pippin::net {

/// `given` unless that is empty, else `PIPPIN_SECRET`, else empty.
std::string cluster_secret(const std::string& given);

/// Throws `Errc::kInvalidArgument` if other hosts could reach a listener at `address`, and there is
/// no secret to keep them out.
void require_secret_beyond_loopback(const Address& address, const std::string& secret,
                                    std::string_view url);

Process this_process();

/// The client's side. Throws `Errc::kDenied`.
void greet_node(Channel& channel, const std::string& secret);

/// The node's side. Returns the client's process, or throws `Errc::kDenied`.
Process greet_client(Channel& channel, const std::string& secret);

}  // namespace pippin::net
