#pragma once

#include <array>
#include <cstdint>

#include "base/bytes.h"

// Ethernet, ARP (RFC 826), IPv4 (791), ICMP (792) and UDP (768) as they are on the wire.
namespace pippin::net::stack {

class Big16 {
 public:
  constexpr Big16(std::size_t value = 0)
      : swapped_{__builtin_bswap16(static_cast<std::uint16_t>(value))} {}
  constexpr std::uint16_t get() const { return __builtin_bswap16(swapped_); }
  constexpr std::uint16_t as_stored() const { return swapped_; }

 private:
  std::uint16_t swapped_;
};

using Mac = std::array<std::uint8_t, 6>;

/// In network byte order.
using Ip = std::uint32_t;

inline constexpr Mac kEveryMac{0xff, 0xff, 0xff, 0xff, 0xff, 0xff};
inline constexpr Ip kEveryIp = UINT32_MAX;

struct EthernetHeader {
  static constexpr std::uint16_t kIp = 0x0800;
  static constexpr std::uint16_t kArp = 0x0806;

  Mac to;
  Mac from;
  Big16 type;
};

struct [[gnu::packed]] Arp {
  static constexpr std::array<std::uint8_t, 6> kIpOnEthernet{0, 1, 8, 0, 6, 4};
  // Both operation codes are in network byte order.
  static constexpr std::uint16_t kRequest = 0x0100;
  static constexpr std::uint16_t kReply = 0x0200;

  std::array<std::uint8_t, 6> kinds;
  std::uint16_t operation;
  Mac sender_mac;
  Ip sender;
  Mac target_mac;
  Ip target;
};

struct IpHeader {
  static constexpr std::uint8_t kIcmp = 1;
  static constexpr std::uint8_t kUdp = 17;
  static constexpr std::uint16_t kMoreFragments = 0x2000;
  static constexpr std::size_t kLargestPayload = 65'535 - 20;

  std::size_t size() const { return std::size_t{4} * (version_and_size & 15); }
  std::size_t offset() const { return std::size_t{8} * (fragment.get() & 0x1fff); }
  bool has_more() const { return (fragment.get() & kMoreFragments) != 0; }
  bool is_fragment() const { return (fragment.get() & 0x3fff) != 0; }

  std::uint8_t version_and_size = 0x45;
  std::uint8_t service = 0;
  Big16 total_size{};
  Big16 id{};
  Big16 fragment{};
  std::uint8_t hops = 64;
  std::uint8_t protocol = 0;
  std::uint16_t checksum = 0;
  Ip from = 0;
  Ip to = 0;
};

struct UdpHeader {
  Big16 from;
  Big16 to;
  Big16 size;
  std::uint16_t checksum = 0;
};

struct IcmpHeader {
  static constexpr std::uint8_t kEchoReply = 0;
  static constexpr std::uint8_t kUnreachable = 3;
  static constexpr std::uint8_t kEcho = 8;
  static constexpr std::uint8_t kPort = 3;

  std::uint8_t type = 0;
  std::uint8_t code = 0;
  std::uint16_t checksum = 0;
  std::uint32_t rest = 0;
};

inline constexpr std::size_t kUdpOverhead = sizeof(IpHeader) + sizeof(UdpHeader);
inline constexpr std::size_t kAllHeaders = sizeof(EthernetHeader) + kUdpOverhead;

/// The Internet checksum (RFC 1071), which comes out the same in either byte order. Every part that
/// is added, except the last, must have an even size.
class Checksum {
 public:
  /// Starts with UDP's pseudo-header.
  static Checksum for_udp(Ip from, Ip to, std::size_t size) {
    return Checksum{}.add(from).add(to).add(Big16{IpHeader::kUdp}).add(Big16{size});
  }

  Checksum& add(std::uint32_t stored) {
    sum_ += stored;
    return *this;
  }
  Checksum& add(Big16 number) { return add(number.as_stored()); }

  [[gnu::always_inline]] Checksum& add(Bytes bytes) {
    std::uint64_t sum = 0;
    std::uint64_t carries = 0;
    for (; bytes.size() >= sizeof sum; bytes = bytes.subspan(sizeof sum))
      carries += __builtin_add_overflow(sum, load<std::uint64_t>(bytes.data()), &sum) ? 1 : 0;
    sum_ += (sum >> 32) + (sum & UINT32_MAX) + carries;
    if (bytes.size() >= 4) add(load<std::uint32_t>(bytes.data()));
    for (std::size_t i = bytes.size() & 4; i < bytes.size(); ++i)
      sum_ += std::to_integer<std::uint64_t>(bytes[i]) << (i % 2 * 8);
    return *this;
  }

  std::uint16_t folded() const {
    const auto halves = static_cast<std::uint32_t>((sum_ + std::rotl(sum_, 32)) >> 32);
    return static_cast<std::uint16_t>((halves + std::rotl(halves, 16)) >> 16);
  }

  std::uint16_t to_store() const { return static_cast<std::uint16_t>(~folded()); }
  bool is_sound() const { return folded() == 0xffff; }

 private:
  std::uint64_t sum_ = 0;
};

/// Writes the fields back to back, and returns the end. Building a header struct and then copying
/// it would load the fields at other widths than they were stored, which stalls store forwarding.
template <Plain... Fields>
[[gnu::always_inline]] inline std::byte* write_fields(std::byte* out, const Fields&... fields) {
  ((std::memcpy(out, &fields, sizeof fields), out += sizeof fields), ...);
  return out;
}

}  // namespace pippin::net::stack
