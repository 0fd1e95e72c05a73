#pragma once

#include <pippin/net/packet.h>

namespace pippin::net::raw {

inline constexpr std::size_t kLargestDatagram = 65'527;  // On IPv6.

/// One core's way to give a device's buffers back.
class Pool {
 public:
  virtual ~Pool() = default;
  virtual void free(void* handle) noexcept = 0;

  /// How many of them are in sockets' queues, or in the program's hands.
  std::size_t lent = 0;
};

/// Room for at least `size` bytes.
Contents on_heap(std::size_t size);

}  // namespace pippin::net::raw
