#include "net/dpdk/port.h"

#include <linux/if_packet.h>
#include <net/if.h>
#include <rte_flow.h>
#include <sys/socket.h>

#include <algorithm>
#include <mutex>
#include <numeric>
#include <thread>

#include "base/fail.h"
#include "runtime/log.h"

namespace pippin::net::dpdk {
namespace {

constexpr std::uint64_t kSendOffloads =
    RTE_ETH_TX_OFFLOAD_IPV4_CKSUM | RTE_ETH_TX_OFFLOAD_UDP_CKSUM;
constexpr std::uint64_t kReceiveOffloads =
    RTE_ETH_RX_OFFLOAD_IPV4_CKSUM | RTE_ETH_RX_OFFLOAD_UDP_CKSUM;

/// The device's first port. It is looked up by device, because a driver may name its ports
/// differently.
std::optional<std::uint16_t> port_of(const std::string& device) {
  std::uint16_t id = 0;
  RTE_ETH_FOREACH_DEV(id) {
    rte_eth_dev_info abilities{};
    if (::rte_eth_dev_info_get(id, &abilities) == 0 && ::rte_dev_name(abilities.device) == device)
      return id;
  }
  return std::nullopt;
}

std::mutex locked_devices_mutex;
std::set<std::string> locked_devices;

}  // namespace

Port::DeviceLock::DeviceLock(const std::string& name) {
  const std::scoped_lock lock{locked_devices_mutex};
  const auto [place, is_new] = locked_devices.insert(name);
  if (!is_new) fail(Errc::kUnavailable, "another runtime of this process is using {}", quote(name));
  place_ = place;
}

Port::DeviceLock::~DeviceLock() {
  const std::scoped_lock lock{locked_devices_mutex};
  locked_devices.erase(place_);
}

Port::Port(const DeviceName& device)
    : name_{device.name}, mtu_{device.mtu}, shared_with_{device.shared_with} {
  if (!port_of(name_)) ::rte_dev_probe(device.whole.c_str());
  const std::optional<std::uint16_t> found = port_of(name_);
  if (!found) {
    fail(Errc::kUnavailable,
         "DPDK cannot open {}: it has no driver for it, or the device is in use or refuses its "
         "arguments; install the librte-net-* package for it, and set PIPPIN_DPDK_LOG=1 for DPDK's "
         "own account",
         quote(device.whole));
  }
  id_ = *found;
  check(::rte_eth_dev_info_get(id_, &abilities_), "query");
}

Port::~Port() {
  if (!shared_with_.empty()) ::rte_flow_flush(id_, nullptr);
  ::rte_eth_dev_stop(id_);
  ::rte_eth_dev_close(id_);
  ::rte_dev_remove(abilities_.device);
}

bool Port::can_fill_checksums() const {
  return (abilities_.tx_offload_capa & kSendOffloads) == kSendOffloads;
}

stack::Device::Port Port::start(const stack::Settings& settings, bool fills_checksums,
                                std::span<rte_mempool* const> pools) {
  // Without RSS, a second receive queue would stay empty; and some peers have only one.
  const bool has_rss = (abilities_.flow_type_rss_offloads & RTE_ETH_RSS_NONFRAG_IPV4_UDP) != 0;
  const bool spreads_by_itself = std::string_view{abilities_.driver_name}.starts_with("net_af_");
  const auto queues = static_cast<std::uint16_t>(
      has_rss || spreads_by_itself ? std::min<std::size_t>({pools.size(), abilities_.max_rx_queues,
                                                            abilities_.max_tx_queues})
                                   : 1);
  if (spreads_by_itself && queues < abilities_.max_rx_queues) {
    fail(Errc::kInvalidArgument,
         "{} has {} queues, and only {} cores would read them; ask for fewer", name_,
         abilities_.max_rx_queues, queues);
  }
  if (settings.mtu + RTE_ETHER_HDR_LEN > abilities_.max_rx_pktlen) {
    fail(Errc::kInvalidArgument, "{} takes frames of up to {} bytes; lower mtu=", name_,
         abilities_.max_rx_pktlen);
  }

  // Without isolation, the port would take all that is sent to its MAC address from the kernel.
  // DPDK asks for that call before any other, but net_tap ignores it until it has its queues.
  const auto isolate_if = [this](bool is_due) {
    if (is_due && !shared_with_.empty())
      check(::rte_flow_isolate(id_, 1, nullptr), "isolate the flows of");
  };
  const bool is_tap = name_.starts_with("net_tap");
  isolate_if(!is_tap);
  rte_eth_conf wishes{};
  wishes.rxmode.mtu = static_cast<std::uint32_t>(mtu_);
  wishes.rxmode.offloads = settings.offloads ? abilities_.rx_offload_capa & kReceiveOffloads : 0;
  wishes.txmode.offloads = fills_checksums ? kSendOffloads : 0;
  if (has_rss && queues > 1) {
    wishes.rxmode.mq_mode = RTE_ETH_MQ_RX_RSS;
    wishes.rx_adv_conf.rss_conf.rss_hf =
        abilities_.flow_type_rss_offloads &
        (RTE_ETH_RSS_IPV4 | RTE_ETH_RSS_FRAG_IPV4 | RTE_ETH_RSS_NONFRAG_IPV4_UDP);
  }
  check(::rte_eth_dev_configure(id_, queues, queues, &wishes), "configure");

  std::uint16_t receives = kDescriptors;
  std::uint16_t sends = kDescriptors;
  check(::rte_eth_dev_adjust_nb_rx_tx_desc(id_, &receives, &sends), "size the queues of");
  for (std::uint16_t queue = 0; queue < queues; ++queue) {
    const auto node = static_cast<unsigned>(pools[queue]->socket_id);
    check(::rte_eth_rx_queue_setup(id_, queue, receives, node, nullptr, pools[queue]),
          "set up a receive queue on");
    check(::rte_eth_tx_queue_setup(id_, queue, sends, node, nullptr), "set up a send queue on");
  }
  isolate_if(is_tap);
  const int started = ::rte_eth_dev_start(id_);
  if (started != 0 && name_.starts_with("net_memif")) {
    fail(Errc::kUnavailable,
         "cannot start {}; check how its arguments are spelt, start the side with role=server "
         "first, and give both the same socket= "
         "and no other pair its id=",
         name_);
  }
  check(started, "start");
  if (!shared_with_.empty())
    claim_address(settings.address, queues, wishes.rx_adv_conf.rss_conf.rss_hf);
  await_link();

  rte_ether_addr mac{};
  check(::rte_eth_macaddr_get(id_, &mac), "read the address of");
  // net_pcap receives frames for any MAC address, and reports the same one on every host. Derive a
  // unique one from the IP address.
  if (name_.starts_with("net_pcap")) {
    mac = {{0x02, static_cast<std::uint8_t>(id_)}};
    std::memcpy(&mac.addr_bytes[2], &settings.address, sizeof settings.address);
  }
  return {std::bit_cast<stack::Mac>(mac), queues, has_rss && queues == pools.size()};
}

/// Steers the IPv4 packets for the stack's address to the port's queues, and opens `arp_`.
void Port::claim_address(stack::Ip address, std::uint16_t queues, std::uint64_t hashed_fields) {
  rte_flow_item_ipv4 wanted{};
  rte_flow_item_ipv4 mask{};
  wanted.hdr.dst_addr = address;
  mask.hdr.dst_addr = stack::kEveryIp;
  const std::array pattern{rte_flow_item{RTE_FLOW_ITEM_TYPE_ETH, nullptr, nullptr, nullptr},
                           rte_flow_item{RTE_FLOW_ITEM_TYPE_IPV4, &wanted, nullptr, &mask},
                           rte_flow_item{}};
  std::vector<std::uint16_t> numbers(queues);
  std::iota(numbers.begin(), numbers.end(), std::uint16_t{0});
  rte_flow_action_rss spread{};
  spread.types = hashed_fields;
  spread.queue_num = queues;
  spread.queue = numbers.data();
  const rte_flow_action_queue first{0};
  const std::array actions{queues > 1 ? rte_flow_action{RTE_FLOW_ACTION_TYPE_RSS, &spread}
                                      : rte_flow_action{RTE_FLOW_ACTION_TYPE_QUEUE, &first},
                           rte_flow_action{}};
  rte_flow_attr incoming{};
  incoming.ingress = 1;
  rte_flow_error error{};
  if (::rte_flow_create(id_, &incoming, pattern.data(), actions.data(), &error) == nullptr)
    check(rte_errno, "steer the stack's packets to");

  sockaddr_ll place{};
  place.sll_family = AF_PACKET;
  place.sll_protocol = rte_cpu_to_be_16(RTE_ETHER_TYPE_ARP);
  place.sll_ifindex = static_cast<int>(::if_nametoindex(shared_with_.c_str()));
  arp_ = FileDescriptor{::socket(AF_PACKET, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)};
  if (!arp_ || ::bind(arp_.get(), reinterpret_cast<const sockaddr*>(&place), sizeof place) != 0)
    check(errno, "listen for ARP on");
}

void Port::check(int result, std::string_view action) const {
  if (result != 0) fail_to(fmt::format("{} {}", action, name_), result);
}

void Port::await_link() const {
  using namespace std::chrono_literals;
  // A copper link takes seconds to come up. A virtual device's link stays down until its peer
  // starts, so wait only briefly for it.
  const bool is_virtual = name_.starts_with("net_");
  const auto limit = std::chrono::steady_clock::now() + (is_virtual ? 100ms : 5'000ms);
  for (rte_eth_link link{}; ::rte_eth_link_get_nowait(id_, &link) == 0 && link.link_status == 0;) {
    if (std::chrono::steady_clock::now() < limit) {
      std::this_thread::sleep_for(5ms);
      continue;
    }
    if (!is_virtual) runtime::log("the link of {} is down; check its cable", name_);
    return;
  }
}

}  // namespace pippin::net::dpdk
