#pragma once

#include <sys/socket.h>

#include <pippin/net/address.h>

#include "base/url.h"

namespace pippin::net {

/// As `Address::resolve`. Outside a runtime, it blocks.
std::vector<Address> resolve(const HostPort& where, Deadline deadline = std::chrono::seconds{30});

/// A name in Linux's abstract namespace, which leaves no file behind. At most 107 bytes.
Address abstract_address(std::string_view name);

/// `address` must be an IP address.
HostPort host_port_of(const Address& address);

/// The path of a Unix socket's file; empty for any other address.
std::string path_of(const Address& address);

}  // namespace pippin::net
