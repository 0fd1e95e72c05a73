#include "rdma/verbs/device/devices.h"

#include <ifaddrs.h>
#include <net/if.h>

#include <algorithm>

#include <pippin/runtime/blocking.h>

#include "base/fail.h"
#include "base/fork_guard.h"
#include "base/text.h"
#include "net/dpdk/nics.h"
#include "rdma/verbs/ibv/event_channel.h"

namespace pippin::rdma::verbs {
namespace {

void add_roce_sources(ibv_context& device, std::uint8_t port, std::vector<Source>& sources) {
  ibv_port_attr state{};
  if (query_port(&device, port, &state) != 0 || state.state != IBV_PORT_ACTIVE ||
      state.link_layer != IBV_LINK_LAYER_ETHERNET) {
    return;
  }
  for (unsigned index = 0; index < static_cast<unsigned>(state.gid_tbl_len); ++index) {
    ibv_gid_entry entry{};
    if (query_gid(&device, port, index, &entry) != 0) continue;
    const bool v2 = entry.gid_type == IBV_GID_TYPE_ROCE_V2;
    sources.push_back({library().ibv_get_device_name(device.device), index,
                       v2 ? Source::Kind::kRoceV2 : Source::Kind::kRoceV1,
                       std::bit_cast<Ip>(entry.gid), entry.ndev_ifindex});
  }
}

using Interfaces = std::unique_ptr<ifaddrs, void (*)(ifaddrs*)>;

Interfaces list_interfaces() {
  ifaddrs* first = nullptr;
  check(::getifaddrs(&first), "list the network interfaces");
  return {first, ::freeifaddrs};
}

std::optional<Ip> ip_in(const sockaddr* address) {
  const int family = address != nullptr ? address->sa_family : AF_UNSPEC;
  if (family != AF_INET && family != AF_INET6) return std::nullopt;
  const socklen_t size = family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
  return Ip::of({address, size});
}

/// An InfiniBand GID is not an IP address, so this asks the connection manager which device each of
/// the host's IP addresses belongs to.
void add_infiniband_sources(const Interfaces& interfaces, std::vector<Source>& sources) {
  const EventChannel events;
  for (const ifaddrs* each = interfaces.get(); each != nullptr; each = each->ifa_next) {
    const std::optional<Ip> ip = ip_in(each->ifa_addr);
    if (!ip || (each->ifa_flags & IFF_LOOPBACK) != 0) continue;
    const Owned<rdma_cm_id> id = events.make_id();
    ibv_port_attr port{};
    if (library().rdma_bind_addr(id.get(), each->ifa_addr) != 0 || id->verbs == nullptr ||
        query_port(id->verbs, id->port_num, &port) != 0 || port.state != IBV_PORT_ACTIVE ||
        port.link_layer != IBV_LINK_LAYER_INFINIBAND) {
      continue;
    }
    sources.push_back({library().ibv_get_device_name(id->verbs->device), 0,
                       Source::Kind::kInfiniBand, *ip, ::if_nametoindex(each->ifa_name)});
  }
}

void add_placement(const Interfaces& interfaces, Source& source) {
  constexpr unsigned kBitsBeforeIpv4 = 96;
  const auto number_in = [](const std::string& file) {
    return parse_integer<unsigned>(net::dpdk::first_line(file));
  };
  const auto ignores_other_arp = [&](std::string_view interface) {
    return number_in(fmt::format("/proc/sys/net/ipv4/conf/{}/arp_ignore", interface)) > 0U;
  };
  source.numa_node = number_in("/sys/class/infiniband/" + source.device + "/device/numa_node");
  for (const ifaddrs* each = interfaces.get(); each != nullptr; each = each->ifa_next) {
    if (ip_in(each->ifa_addr) != source.ip || each->ifa_addr->sa_family != AF_INET ||
        !(ignores_other_arp("all") || ignores_other_arp(each->ifa_name)))
      continue;
    const in_addr mask = reinterpret_cast<const sockaddr_in*>(each->ifa_netmask)->sin_addr;
    source.own_subnet = kBitsBeforeIpv4 + static_cast<unsigned>(std::popcount(mask.s_addr));
  }
}

}  // namespace

std::string_view why_skipped(const ibv_device& device) {
  if (device.transport_type == IBV_TRANSPORT_IB) return {};
  return device.transport_type == IBV_TRANSPORT_IWARP
             ? "it is iWARP, which Pippin does not support"
             : "it has no reliable connections, as EFA has none";
}

void for_each_device(FunctionRef<void(ibv_device&)> visit) {
  // Before Linux 5.12, a fork could leave the device writing to the child's copy of a page. The
  // result is ignored: the call fails only in a program that has already registered memory, and so
  // has made its own choice about forking.
  once([] { return library().ibv_fork_init(); });

  // Both libraries take their own locks while they list devices. A fork meanwhile would leave those
  // locked in the child.
  const ForkGuard guard;

  int count = 0;
  const Owned<ibv_device*> list{library().ibv_get_device_list(&count)};
  if (!list || count == 0) {
    fail(Errc::kUnavailable,
         "this machine has no RDMA device; use tcp:// or shm:// instead, or load the NIC's driver "
         "and install "
         "ibverbs-providers until ibv_devices lists one");
  }
  for (ibv_device* const listed : std::span{list.get(), static_cast<std::size_t>(count)})
    visit(*listed);
}

std::vector<Source> scan_sources() {
  const ForkGuard guard;
  std::vector<Source> sources;
  std::string skipped;
  for_each_device([&](ibv_device& listed) {
    if (const std::string_view why = why_skipped(listed); !why.empty()) {
      skipped = fmt::format("{} cannot be used: {}", library().ibv_get_device_name(&listed), why);
      return;
    }
    const Owned<ibv_context> device{library().ibv_open_device(&listed)};
    ibv_device_attr abilities{};
    if (!device || library().ibv_query_device(device.get(), &abilities) != 0) return;
    for (unsigned port = 1; port <= abilities.phys_port_cnt; ++port)
      add_roce_sources(*device, static_cast<std::uint8_t>(port), sources);
  });
  const Interfaces interfaces = list_interfaces();
  add_infiniband_sources(interfaces, sources);
  if (sources.empty() && !skipped.empty())
    fail(Errc::kUnavailable, "the RDMA device {}; use tcp:// instead", skipped);
  for (Source& source : sources) add_placement(interfaces, source);
  return sources;
}

std::vector<Source> find_sources() {
  struct Scan {
    std::vector<Source> sources;
    Time good_until{};
  };
  static std::mutex mutex;
  Scan& last = once([] { return Scan{}; });
  if (const ProcessLock lock{mutex}; Clock::now() < last.good_until) return last.sources;
  std::vector<Source> sources = run_blocking(scan_sources);
  const ProcessLock lock{mutex};
  last = {sources, Clock::now() + std::chrono::seconds{1}};
  return sources;
}

}  // namespace pippin::rdma::verbs
