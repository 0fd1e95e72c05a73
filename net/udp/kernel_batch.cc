#include "net/udp/kernel_batch.h"

#include <netinet/udp.h>

#include <algorithm>
#include <cerrno>

namespace pippin::net {
namespace {

/// How many of the first packets can be sent as segments of one message. Only the last may be
/// shorter than the others.
std::size_t run_length(std::span<Packet> packets) {
  constexpr std::size_t kLargestSegment = 1'452;  // The largest payload at an MTU of 1,500 on IPv6.
  constexpr std::size_t kLargestWhole = 65'507;
  const raw::Contents& first = UdpBackend::contents_of(packets.front());
  if (first.size == 0 || first.size > kLargestSegment) return 1;
  std::size_t count = 1;
  for (; count < std::min(packets.size(), kLargestWhole / first.size); ++count) {
    const raw::Contents& next = UdpBackend::contents_of(packets[count]);
    if (next.peer != first.peer || next.size > first.size || next.size == 0) break;
    if (next.size < first.size) return count + 1;
  }
  return count;
}

}  // namespace

long KernelBatch::receive(int fd, std::span<Packet> into) {
  constexpr std::size_t kUsualSize = 2 * kKiB;
  constexpr std::size_t kOverflow = 64 * kKiB;
  if (overflow_.size() == 0) overflow_ = Mapping::of_small_pages(kMostPackets * kOverflow);
  into = into.first(std::min(into.size(), kMostPackets));
  for (std::size_t i = 0; i < into.size(); ++i) {
    raw::Contents& packet = UdpBackend::contents_of(into[i]);
    if (packet.pool != nullptr || packet.capacity < kUsualSize)
      into[i] = Packet{raw::on_heap(kUsualSize)};
    packet.size = 0;
    pieces_[2 * i] = {packet.data, packet.capacity};
    pieces_[2 * i + 1] = {overflow_.data() + i * kOverflow, kOverflow};
    headers_[i].msg_hdr = {
        &messages_[i].peer, sizeof(sockaddr_in6), &pieces_[2 * i], 2, nullptr, 0, 0};
  }
  const int count = ::recvmmsg(fd, headers_.data(), static_cast<unsigned>(into.size()), 0, nullptr);
  if (count < 0) return -errno;
  for (std::size_t i = 0; i < static_cast<std::size_t>(count); ++i) {
    raw::Contents& packet = UdpBackend::contents_of(into[i]);
    const std::size_t size = headers_[i].msg_len;
    const std::uint32_t in_place = packet.size = std::min(headers_[i].msg_len, packet.capacity);
    into[i].resize(size);
    std::memcpy(packet.data + in_place, pieces_[2 * i + 1].iov_base, size - in_place);
    into[i].set_peer(
        {reinterpret_cast<const sockaddr*>(&messages_[i].peer), headers_[i].msg_hdr.msg_namelen});
  }
  return count;
}

long KernelBatch::send(int fd, std::span<Packet> packets, bool segments) {
  packets = packets.first(std::min(packets.size(), kMostPackets));
  for (std::size_t i = 0; i < packets.size(); ++i) {
    pieces_[i] = {packets[i].bytes().data(), packets[i].bytes().size()};
  }
  unsigned count = 0;
  for (std::size_t first = 0, length = 0; first < packets.size(); first += length, ++count) {
    length = segments ? run_length(packets.subspan(first)) : 1;
    const Address peer = packets[first].peer();
    Message& message = messages_[count];
    std::memcpy(&message.peer, peer.get(), peer.size());
    msghdr& header = headers_[count].msg_hdr = {
        &message.peer, peer.size(), &pieces_[first], length, nullptr, 0, 0};
    if (length == 1) continue;
    header.msg_control = message.control.data();
    header.msg_controllen = message.control.size();
    cmsghdr* const control = CMSG_FIRSTHDR(&header);
    control->cmsg_len = CMSG_LEN(sizeof(std::uint16_t));
    control->cmsg_level = SOL_UDP;
    control->cmsg_type = UDP_SEGMENT;
    const auto segment_size = static_cast<std::uint16_t>(pieces_[first].iov_len);
    std::memcpy(CMSG_DATA(control), &segment_size, sizeof segment_size);
  }
  const int sent = ::sendmmsg(fd, headers_.data(), count, 0);
  if (sent < 0) return -errno;
  std::size_t done = 0;
  for (const mmsghdr& each : std::span{headers_}.first(static_cast<std::size_t>(sent))) {
    done += each.msg_hdr.msg_iovlen;
  }
  return static_cast<long>(done);
}

}  // namespace pippin::net
