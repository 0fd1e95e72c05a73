#pragma once

#include <memory>
#include <vector>

#include "net/stack/settings.h"
#include "net/udp/pool.h"

namespace pippin::net::stack {

inline constexpr std::size_t kBurst = 64;

/// The most buffers that a core lends to sockets and the program. Beyond that, payloads are copied.
inline constexpr std::size_t kMostLent = 2'048;

/// The most buffers that a core holds elsewhere: in each port's work queue, in its ring to each
/// other core, and waiting for ARP replies.
inline constexpr std::size_t kLongestWorkQueue = 512;
inline constexpr std::size_t kRingSize = 512;
inline constexpr std::size_t kMostHeldBack = 512;

/// An Ethernet frame in a device's buffer. From `data` on, the buffer can hold a frame of full MTU.
struct Frame {
  MutableBytes bytes() const { return {data, size}; }

  std::byte* data = nullptr;
  void* handle = nullptr;
  std::uint32_t size = 0;

  /// On receive, the device has verified the IP and UDP checksums. On send, the device is to fill
  /// them in; the IP checksum must then be 0, and the UDP checksum the sum of the pseudo-header.
  bool is_summed = false;
};

/// One core's device queues, and its access to the buffer pool. It may free buffers of any core.
class Queues : public raw::Pool {
 public:
  /// The first and the last call on the core's thread.
  virtual void attach() {}
  virtual void detach() noexcept {}

  /// Returns a frame with a null `handle` if no buffer is left.
  virtual Frame allocate() = 0;

  // Only for a core that has a queue on the port. Each returns how many frames it received or sent,
  // counted from the start of the span.
  virtual std::size_t receive(unsigned port, std::span<Frame> into) = 0;
  virtual std::size_t send(unsigned port, std::span<const Frame> frames) = 0;
};

/// The ports that the stack runs on.
class Device {
 public:
  struct Port {
    Mac mac{};
    unsigned queues = 1;         ///< Cores below this number have a receive and a send queue each.
    bool spreads_flows = false;  ///< Whether RSS spreads flows over all the cores.
  };

  virtual ~Device() = default;

  virtual Queues& queues_of(unsigned core) = 0;

  /// How many frames were dropped because the receive queues were full.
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
