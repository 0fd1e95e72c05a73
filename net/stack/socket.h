#pragma once

#include "net/udp/backend.h"

namespace pippin::net::stack {

/// Null unless the runtime uses the stack, and `address` is the stack's or `0.0.0.0`. Parks.
std::unique_ptr<UdpBackend> bind(const Address& address, bool share_port);

}  // namespace pippin::net::stack
