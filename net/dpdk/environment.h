#pragma once

#include <span>
#include <string>

#include "net/stack/settings.h"

namespace pippin::net::dpdk {

/// A device's name in the form that DPDK expects.
struct DeviceName {
  /// Parses the name that the user wrote. Throws, suggesting a fix, if this process clearly cannot
  /// use the device.
  static DeviceName check(std::string_view written, unsigned index,
                          const stack::Settings& settings);

  std::string name;
  std::string whole;  ///< The name followed by its arguments.
  bool is_pci = false;
  std::size_t mtu = 0;  ///< What the device is configured with.

  /// The kernel's interface that goes on using the same port, if there is one.
  std::string shared_with{};
};

/// Starts DPDK's environment (EAL), with `memory` bytes for buffers. A process can do so only once,
/// and later calls do nothing. DPDK gets no polling thread.
void start_environment(std::span<const DeviceName> devices, std::uint64_t memory);

/// Throws `Errc::kUnavailable`: "cannot `action`", with DPDK's cause. `error` may have either sign.
[[noreturn]] void fail_to(std::string_view action, int error);

}  // namespace pippin::net::dpdk
