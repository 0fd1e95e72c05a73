#pragma once

#include <memory>
#include <vector>

#include "net/stack/settings.h"
#include "net/udp/pool.h"

namespace pippin::net::stack {

inline constexpr std::size_t kBurst = 64;

/// The most buffers that a core lends to sockets and the program. Beyond, it copies.
inline constexpr std::size_t kMostLent = 2'048;

/// The most that it keeps otherwise: for each port, for each other core, and for unknown
/// neighbours.
inline constexpr std::size_t kLongestWorkQueue = 512;
inline constexpr std::size_t kRingSize = 512;
inline constexpr std::size_t kMostHeldBack = 512;

/// An Ethernet frame in a device's buffer, which has room for one of the MTU from `data` on.
struct Frame {
  MutableBytes bytes() const { return {data, size}; }

  std::byte* data = nullptr;
  void* handle = nullptr;
  std::uint32_t size = 0;

  /// The device has checked the checksums of IP and UDP, or is to fill them in. Then IP's is 0, and
  /// UDP's the sum of the pseudo-header.
  bool is_summed = false;
};

/// One core's queues, and its way to the buffers. It may free any core's.
class Queues : public raw::Pool {
 public:
  /// The first and the last call on the core's thread.
  virtual void attach() {}
  virtual void detach() noexcept {}

  /// Without a handle if there is none left.
  virtual Frame allocate() = 0;

  // Only for a core that has a queue on the port. Each returns how many of the first it dealt with.
  virtual std::size_t receive(unsigned port, std::span<Frame> into) = 0;
  virtual std::size_t send(unsigned port, std::span<const Frame> frames) = 0;
};

/// The ports that the stack runs on.
class Device {
 public:
  struct Port {
    Mac mac{};
    unsigned queues = 1;         ///< The first so many cores have a pair each.
    bool spreads_flows = false;  ///< Over all the cores, by RSS.
  };

  virtual ~Device() = default;

  virtual Queues& queues_of(unsigned core) = 0;

  /// How many frames found no room in the receive queues.
  virtual std::uint64_t missed() const { return 0; }

  std::vector<Port> ports;
  bool fills_checksums = false;
};

}  // namespace pippin::net::stack

// Defined by net/dpdk/.
namespace pippin::net::dpdk {

/// Starts DPDK's environment if this process has not, and opens the ports with as many queues as
/// they have, up to one for each core. `nodes` has each core's NUMA node. It blocks. Throws
/// `Errc::kUnavailable`, or `kInvalidArgument`, with the fix.
std::unique_ptr<stack::Device> open_device(const stack::Settings& settings,
                                           std::span<const unsigned> nodes);

}  // namespace pippin::net::dpdk
