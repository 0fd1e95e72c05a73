#pragma once

#include "net/stack/device.h"

namespace pippin::net::dpdk {

/// False in a build without DPDK.
extern const bool kIsBuiltIn;

}  // namespace pippin::net::dpdk
