#pragma once

#include <pippin/net/packet.h>

namespace pippin::net::raw {

inline constexpr std::size_t kLargestDatagram = 65'527;  // On IPv6.

/// The interface through which one core returns a device's buffers.
class Pool {
 public:
  virtual ~Pool() = default;
  virtual void free(void* handle) noexcept = 0;

  /// How many buffers are in sockets' queues, or held by the program.
  std::size_t lent = 0;
};

/// Allocates contents with space for at least `size` bytes.
Contents on_heap(std::size_t size);

}  // namespace pippin::net::raw
