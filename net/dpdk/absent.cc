#include "base/fail.h"
#include "net/dpdk/device.h"

namespace pippin::net::dpdk {

const bool kIsBuiltIn = false;

std::unique_ptr<stack::Device> open_device(const stack::Settings& /*settings*/,
                                           std::span<const unsigned> /*nodes*/) {
  fail(Errc::kUnavailable,
       "this Pippin was built without DPDK; install it (on Debian: apt install libdpdk-dev), and "
       "build again, as tools/run then does");
}

}  // namespace pippin::net::dpdk
