#pragma once

#include <span>
#include <string>

namespace pippin::net::dpdk {

/// A device as DPDK is told of it.
struct DeviceName {
  /// Throws, with the fix, if it is plain that this process cannot use the device.
  static DeviceName check(std::string_view written, unsigned index, std::size_t mtu);

  std::string name;
  std::string whole;  ///< With its arguments.
  bool is_pci = false;
};

/// Starts DPDK's environment, with room for `memory` bytes. A process can do so only once, and
/// later calls do nothing. DPDK gets no thread that polls.
void start_environment(std::span<const DeviceName> devices, std::uint64_t memory);

/// Throws `Errc::kUnavailable`: "cannot `action`", with DPDK's cause. `error` may have either sign.
[[noreturn]] void fail_to(std::string_view action, int error);

}  // namespace pippin::net::dpdk
