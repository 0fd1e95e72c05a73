#include "rdma/verbs/devices.h"

#include <ifaddrs.h>
#include <net/if.h>

#include <algorithm>

#include "base/fail.h"
#include "base/fork_guard.h"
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

/// An InfiniBand GID is not an IP address, so this asks the connection manager which device each of
/// the host's IP addresses belongs to.
void add_infiniband_sources(std::vector<Source>& sources) {
  ifaddrs* first = nullptr;
  check(::getifaddrs(&first), "list the network interfaces");
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner{first, ::freeifaddrs};
  const EventChannel events;
  for (const ifaddrs* each = first; each != nullptr; each = each->ifa_next) {
    const int family = each->ifa_addr != nullptr ? each->ifa_addr->sa_family : AF_UNSPEC;
    if ((family != AF_INET && family != AF_INET6) || (each->ifa_flags & IFF_LOOPBACK) != 0)
      continue;
    const Owned<rdma_cm_id> id = events.make_id();
    ibv_port_attr port{};
    if (library().rdma_bind_addr(id.get(), each->ifa_addr) != 0 || id->verbs == nullptr ||
        query_port(id->verbs, id->port_num, &port) != 0 || port.state != IBV_PORT_ACTIVE ||
        port.link_layer != IBV_LINK_LAYER_INFINIBAND) {
      continue;
    }
    const socklen_t size = family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
    sources.push_back({library().ibv_get_device_name(id->verbs->device), 0,
                       Source::Kind::kInfiniBand, Ip::of({each->ifa_addr, size}),
                       ::if_nametoindex(each->ifa_name)});
  }
}

}  // namespace

std::vector<Source> find_sources() {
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
    fail(
        Errc::kUnavailable,
        "this machine has no RDMA device; use shm:// instead, or load the NIC's driver and install "
        "ibverbs-providers until ibv_devices lists one");
  }
  std::vector<Source> sources;
  for (ibv_device* const listed : std::span{list.get(), static_cast<std::size_t>(count)}) {
    if (listed->transport_type != IBV_TRANSPORT_IB) continue;  // iWARP has no datagrams.
    const Owned<ibv_context> device{library().ibv_open_device(listed)};
    ibv_device_attr abilities{};
    if (!device || library().ibv_query_device(device.get(), &abilities) != 0) continue;
    for (unsigned port = 1; port <= abilities.phys_port_cnt; ++port) {
      add_roce_sources(*device, static_cast<std::uint8_t>(port), sources);
    }
  }
  add_infiniband_sources(sources);
  return sources;
}

}  // namespace pippin::rdma::verbs
