#pragma once

#include <optional>

#include "net/stack/headers.h"
#include "net/udp/counters.h"

// Each function validates one layer of a received frame, and either fills in its result or returns
// the reason to drop the frame. `is_summed` means that the device has verified the checksum.
namespace pippin::net::stack {

using Verdict = std::optional<Drop>;

struct IpPacket {
  IpHeader header;
  Bytes payload;
};

struct UdpDatagram {
  std::uint16_t from_port = 0;
  std::uint16_t to_port = 0;
  Bytes payload;
};

[[gnu::always_inline]] inline Verdict parse_ethernet(Bytes frame, const Mac& own, std::size_t mtu,
                                                     std::uint16_t& type) {
  constexpr std::size_t kTrailer = 4;  // Some devices leave the CRC on.
  if (frame.size() < sizeof(EthernetHeader)) return Drop::kShort;
  if (frame.size() > sizeof(EthernetHeader) + mtu + kTrailer) return Drop::kOversized;
  const auto is_for = [&](const Mac& mac) {
    return std::memcmp(frame.data(), mac.data(), mac.size()) == 0;
  };
  if (!is_for(own) && !is_for(kEveryMac)) return Drop::kNotOurs;
  type = load<Big16>(frame.data() + offsetof(EthernetHeader, type)).get();
  if (type != EthernetHeader::kIp && type != EthernetHeader::kArp) return Drop::kUnsupported;
  return {};
}

inline Verdict parse_arp(Bytes bytes, Arp& arp) {
  if (bytes.size() < sizeof arp) return Drop::kShort;
  arp = load<Arp>(bytes.data());
  if (arp.kinds != Arp::kIpOnEthernet) return Drop::kUnsupported;
  const bool is_known = arp.operation == Arp::kRequest || arp.operation == Arp::kReply;
  if (!is_known || (arp.sender_mac[0] & 1) != 0) return Drop::kMalformed;
  return {};
}

/// IP options are skipped.
[[gnu::always_inline]] inline Verdict parse_ip(Bytes bytes, bool is_summed, IpPacket& packet) {
  if (bytes.size() < sizeof(IpHeader)) return Drop::kShort;
  const IpHeader& header = packet.header = load<IpHeader>(bytes.data());
  const std::size_t total = header.total_size.get();
  if (header.version_and_size >> 4 != 4 || header.size() < sizeof header || total < header.size()) {
    return Drop::kMalformed;
  }
  if (total > bytes.size()) return Drop::kShort;
  Checksum sum = Checksum{}.add(bytes.first<sizeof header>());
  if (header.size() != sizeof header) sum.add(bytes.first(header.size()).subspan(sizeof header));
  if (!is_summed && !sum.is_sound()) return Drop::kChecksum;
  const auto first_of_source = static_cast<std::uint8_t>(header.from);
  if (first_of_source >= 224 || first_of_source == 127) return Drop::kMalformed;
  packet.payload = bytes.first(total).subspan(header.size());
  if (!header.is_fragment()) [[likely]]
    return {};
  if (header.offset() + packet.payload.size() > IpHeader::kLargestPayload) return Drop::kOversized;
  const bool is_ragged = header.has_more() && packet.payload.size() % 8 != 0;
  if (is_ragged || packet.payload.empty()) return Drop::kMalformed;
  return {};
}

[[gnu::always_inline]] inline Verdict parse_udp(const IpPacket& packet, bool is_summed,
                                                UdpDatagram& datagram) {
  if (packet.payload.size() < sizeof(UdpHeader)) return Drop::kShort;
  const auto header = load<UdpHeader>(packet.payload.data());
  const std::size_t size = header.size.get();
  if (size < sizeof header) return Drop::kMalformed;
  if (size > packet.payload.size()) return Drop::kShort;
  const Bytes whole = packet.payload.first(size);
  if (header.checksum != 0 && !is_summed &&
      !Checksum::for_udp(packet.header.from, packet.header.to, size).add(whole).is_sound()) {
    return Drop::kChecksum;
  }
  datagram = {header.from.get(), header.to.get(), whole.subspan(sizeof header)};
  return {};
}

/// Accepts only echo requests.
inline Verdict parse_icmp(const IpPacket& packet, IcmpHeader& header) {
  if (packet.payload.size() < sizeof header) return Drop::kShort;
  if (!Checksum{}.add(packet.payload).is_sound()) return Drop::kChecksum;
  header = load<IcmpHeader>(packet.payload.data());
  if (header.type != IcmpHeader::kEcho || header.code != 0) return Drop::kUnsupported;
  return {};
}

}  // namespace pippin::net::stack
