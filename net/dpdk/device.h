#pragma once

#include "net/stack/device.h"

namespace pippin::net::dpdk {

/// False in a build without DPDK.
extern const bool kIsBuiltIn;

/// Starts DPDK's environment if this process has not, and opens the ports with as many queues as
/// they have, up to one for each core. `nodes` has each core's NUMA node. It blocks. Throws
/// `Errc::kUnavailable`, or `kInvalidArgument`, with the fix.
std::unique_ptr<stack::Device> open_device(const stack::Settings& settings,
                                           std::span<const unsigned> nodes);

}  // namespace pippin::net::dpdk
