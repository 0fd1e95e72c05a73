#include "rdma/verbs/device/source.h"

#include <netinet/in.h>

#include <algorithm>
#include <bit>
#include <tuple>
#include <vector>

#include "base/fail.h"

namespace pippin::rdma::verbs {
namespace {

constexpr std::array<std::uint8_t, 12> kIpv4Prefix{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};

bool is_ipv4(const Ip& ip) {
  return std::equal(kIpv4Prefix.begin(), kIpv4Prefix.end(), ip.bytes.begin());
}

std::ptrdiff_t bits_in_common(const Ip& one, const Ip& other) {
  const auto [ours, theirs] = std::ranges::mismatch(one.bytes, other.bytes);
  const std::ptrdiff_t in_whole_bytes = 8 * (ours - one.bytes.begin());
  if (ours == one.bytes.end()) return in_whole_bytes;
  return in_whole_bytes + std::countl_zero(static_cast<std::uint8_t>(*ours ^ *theirs));
}

std::string describe_wish(const Options& options) {
  std::string wish;
  if (!options.device.empty()) wish += " --device " + quote(options.device);
  if (options.gid_index) wish += fmt::format(" --gid-index {}", *options.gid_index);
  return wish;
}

}  // namespace

Ip Ip::of(const net::Address& address) {
  Ip ip;
  if (address.family() == AF_INET6) {
    std::memcpy(ip.bytes.data(), &reinterpret_cast<const sockaddr_in6*>(address.get())->sin6_addr,
                sizeof(in6_addr));
  } else {
    std::memcpy(std::ranges::copy(kIpv4Prefix, ip.bytes.data()).out,
                &reinterpret_cast<const sockaddr_in*>(address.get())->sin_addr, sizeof(in_addr));
  }
  return ip;
}

net::Address Ip::with_port(std::uint16_t port, unsigned interface) const {
  if (is_ipv4(*this)) {
    sockaddr_in address{AF_INET, htons(port), {}, {}};
    std::memcpy(&address.sin_addr, &bytes[kIpv4Prefix.size()], sizeof(in_addr));
    return {reinterpret_cast<const sockaddr*>(&address), sizeof address};
  }
  sockaddr_in6 address{AF_INET6, htons(port), 0, {}, is_link_local() ? interface : 0};
  std::memcpy(&address.sin6_addr, bytes.data(), sizeof(in6_addr));
  return {reinterpret_cast<const sockaddr*>(&address), sizeof address};
}

bool Ip::is_link_local() const {
  if (is_ipv4(*this)) return bytes[12] == 169 && bytes[13] == 254;
  return bytes[0] == 0xfe && (bytes[1] & 0xc0) == 0x80;
}

std::string Ip::to_string() const { return net::host_port_of(with_port(0, 0)).host; }

Source choose_source(std::span<const Source> sources, const Options& options, const Ip& peer) {
  if (sources.empty()) {
    fail(Errc::kUnavailable,
         "no RoCE or InfiniBand port is up and has an IP address; see pippin doctor, or use tcp:// "
         "instead");
  }
  std::vector<Source> allowed;
  std::ranges::copy_if(sources, std::back_inserter(allowed), [&](const Source& source) {
    return (options.device.empty() || options.device == source.device) &&
           options.gid_index.value_or(source.gid_index) == source.gid_index;
  });
  if (allowed.empty()) {
    fail(Errc::kInvalidArgument, "no RDMA port that is up matches{}; choose from {}",
         describe_wish(options), describe(sources));
  }
  return std::ranges::max(allowed, {}, [&](const Source& source) {
    return std::tuple{source.ip.is_link_local() == peer.is_link_local(),
                      source.kind != Source::Kind::kRoceV1, bits_in_common(source.ip, peer)};
  });
}

std::optional<Source> source_for_client(std::span<const Source> sources, const Options& options,
                                        const Ip& peer, unsigned numa_node) {
  if (!options.device.empty() || options.gid_index || peer.is_link_local())
    return choose_source(sources, options, peer);
  std::vector<Source> near;
  std::ranges::copy_if(sources, std::back_inserter(near), [&](const Source& source) {
    return source.numa_node == numa_node && source.own_subnet &&
           bits_in_common(source.ip, peer) >= *source.own_subnet;
  });
  return near.empty() ? std::nullopt : std::optional{choose_source(near, options, peer)};
}

std::string describe(std::span<const Source> sources) {
  std::string text;
  for (const Source& source : sources) {
    text +=
        fmt::format("{}{} GID {} ({}{})", text.empty() ? "" : ", ", source.device, source.gid_index,
                    source.ip.to_string(), source.kind == Source::Kind::kRoceV1 ? ", RoCE v1" : "");
  }
  return text;
}

}  // namespace pippin::rdma::verbs
