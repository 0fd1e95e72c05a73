#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include <array>

#include "base/mapping.h"
#include "net/udp/backend.h"

namespace pippin::net {

/// The arguments of one `recvmmsg` or `sendmmsg`. Nothing parks while they are in use, so the
/// sockets of a core share one batch. Each call returns how many packets it received or sent, or
/// `-errno`.
class KernelBatch {
 public:
  static constexpr std::size_t kMostPackets = 64;

  long receive(int fd, std::span<Packet> into);

  /// With `segments`, consecutive packets of the same size for the same peer go through the kernel
  /// as one message (UDP segmentation offload).
  long send(int fd, std::span<Packet> packets, bool segments);

 private:
  struct Message {
    sockaddr_in6 peer;
    alignas(cmsghdr) std::array<std::byte, CMSG_SPACE(sizeof(std::uint16_t))> control;
  };

  std::array<mmsghdr, kMostPackets> headers_{};
  std::array<Message, kMostPackets> messages_{};
  std::array<iovec, 2 * kMostPackets> pieces_{};
  Mapping overflow_;  // For the end of a datagram that is larger than its packet.
};

}  // namespace pippin::net
