#include <rte_cycles.h>
#include <rte_mbuf.h>
#include <sys/socket.h>

#include <algorithm>
#include <atomic>
#include <deque>
#include <map>

#include "base/fail.h"
#include "net/dpdk/plug_in.h"
#include "net/dpdk/port.h"

namespace pippin::net::dpdk {
namespace {

using stack::Frame;
using stack::kBurst;

constexpr unsigned kCacheSize = 256;

class PortQueues final : public stack::Queues {
 public:
  PortQueues(std::uint16_t core, rte_mempool& pool, const std::deque<Port>& ports)
      : core_{core}, pool_{pool} {
    for (const Port& port : ports)
      ports_.push_back({port.id(), core == 0 ? port.arp_socket() : -1});
  }

  // Registering gives the thread its own cache of each buffer pool. A failure only costs speed.
  void attach() override { ::rte_thread_register(); }
  void detach() noexcept override { ::rte_thread_unregister(); }

  Frame allocate() override {
    rte_mbuf* const buffer = ::rte_pktmbuf_alloc(&pool_);
    return buffer != nullptr ? Frame{rte_pktmbuf_mtod(buffer, std::byte*), buffer} : Frame{};
  }

  void free(void* handle) noexcept override { ::rte_pktmbuf_free(static_cast<rte_mbuf*>(handle)); }

  std::size_t receive(unsigned port, std::span<Frame> into) override {
    constexpr std::uint64_t kMask = RTE_MBUF_F_RX_IP_CKSUM_MASK | RTE_MBUF_F_RX_L4_CKSUM_MASK;
    constexpr std::uint64_t kSound = RTE_MBUF_F_RX_IP_CKSUM_GOOD | RTE_MBUF_F_RX_L4_CKSUM_GOOD;
    std::array<rte_mbuf*, kBurst> buffers;
    if (ports_[port].arp_socket >= 0 && receive_arp(ports_[port], into.front())) return 1;
    const auto most = static_cast<std::uint16_t>(std::min(into.size(), kBurst));
    const std::size_t count = ::rte_eth_rx_burst(ports_[port].id, core_, buffers.data(), most);
    for (std::size_t i = 0; i < count; ++i) {
      rte_mbuf* const buffer = buffers[i];
      // A frame that spans several buffers exceeds the MTU. Report a huge size, so that the stack
      // drops it unread.
      into[i] = {rte_pktmbuf_mtod(buffer, std::byte*), buffer,
                 buffer->nb_segs == 1 ? buffer->pkt_len : UINT32_MAX,
                 (buffer->ol_flags & kMask) == kSound};
    }
    return count;
  }

  std::size_t send(unsigned port, std::span<const Frame> frames) override {
    constexpr std::uint64_t kFill =
        RTE_MBUF_F_TX_IPV4 | RTE_MBUF_F_TX_IP_CKSUM | RTE_MBUF_F_TX_UDP_CKSUM;
    std::array<rte_mbuf*, 2 * kBurst> buffers;
    const auto count = static_cast<std::uint16_t>(std::min(frames.size(), buffers.size()));
    for (std::size_t i = 0; i < count; ++i) {
      rte_mbuf* const buffer = buffers[i] = static_cast<rte_mbuf*>(frames[i].handle);
      buffer->data_off =
          static_cast<std::uint16_t>(frames[i].data - static_cast<std::byte*>(buffer->buf_addr));
      buffer->pkt_len = buffer->data_len = static_cast<std::uint16_t>(frames[i].size);
      buffer->ol_flags = frames[i].is_summed ? kFill : 0;
      if (!frames[i].is_summed) continue;
      buffer->l2_len = sizeof(stack::EthernetHeader);
      buffer->l3_len = sizeof(stack::IpHeader);
    }
    return ::rte_eth_tx_burst(ports_[port].id, core_, buffers.data(), count);
  }

 private:
  struct OfPort {
    std::uint16_t id;
    int arp_socket;
    std::uint64_t next_look_for_arp = 0;  ///< In cycles of DPDK's timer.
  };

  /// Reading the socket is a system call, so it is done once a millisecond while it has nothing.
  bool receive_arp(OfPort& port, Frame& into) {
    const std::uint64_t now = ::rte_get_timer_cycles();
    if (now < port.next_look_for_arp) return false;
    into = allocate();
    const ssize_t size =
        into.handle != nullptr ? ::recv(port.arp_socket, into.data, RTE_ETHER_MIN_LEN, 0) : -1;
    into.size = static_cast<std::uint32_t>(size);
    if (size > 0) return true;
    free(into.handle);
    port.next_look_for_arp = now + ::rte_get_timer_hz() / 1'000;
    return false;
  }

  std::uint16_t core_;
  rte_mempool& pool_;
  std::vector<OfPort> ports_;
};

struct FreePool {
  void operator()(rte_mempool* pool) const { ::rte_mempool_free(pool); }
};

class DpdkDevice final : public stack::Device {
 public:
  DpdkDevice(const stack::Settings& settings, std::span<const unsigned> nodes) {
    static std::atomic<unsigned> devices_named = 0;
    std::vector<DeviceName> names;
    for (const std::string& written : settings.devices) {
      names.push_back(DeviceName::check(written, devices_named++, settings));
      if (std::ranges::count(names, names.back().name, &DeviceName::name) == 1) continue;
      fail(Errc::kInvalidArgument, "dpdk:// names {} twice", quote(names.back().name));
    }
    const std::vector<rte_mempool*> pool_of_core = make_pools(names, nodes);

    for (const DeviceName& name : names) open_ports_.emplace_back(name);
    fills_checksums =
        settings.offloads && std::ranges::all_of(open_ports_, &dpdk::Port::can_fill_checksums);
    for (dpdk::Port& port : open_ports_)
      ports.push_back(port.start(settings, fills_checksums, pool_of_core));
    for (rte_mempool* const pool : pool_of_core) {
      queues_.emplace_back(static_cast<std::uint16_t>(queues_.size()), *pool, open_ports_);
    }
  }

  stack::Queues& queues_of(unsigned core) override { return queues_[core]; }

  std::uint64_t missed() const override {
    std::uint64_t sum = 0;
    for (const dpdk::Port& port : open_ports_) {
      rte_eth_stats figures{};
      ::rte_eth_stats_get(port.id(), &figures);
      sum += figures.imissed;
    }
    return sum;
  }

 private:
  /// Creates a buffer pool on each NUMA node that has cores, large enough for all the buffers that
  /// those cores can hold at once. Returns each core's pool.
  std::vector<rte_mempool*> make_pools(std::span<const DeviceName> names,
                                       std::span<const unsigned> nodes) {
    static std::atomic<unsigned> pools_made = 0;
    const std::size_t per_core =
        stack::kMostLent + stack::kMostHeldBack + 2 * stack::kRingSize + 2 * kCacheSize +
        names.size() * (2 * dpdk::Port::kDescriptors + stack::kLongestWorkQueue);
    const std::size_t room =
        RTE_PKTMBUF_HEADROOM +
        round_up(std::ranges::max(names, {}, &DeviceName::mtu).mtu + 2 * kCacheLine, 2 * kKiB);
    start_environment(
        names, round_up(nodes.size() * per_core * (room + 4 * kCacheLine), kMiB) + 32 * kMiB);

    std::map<unsigned, rte_mempool*> on_node;
    std::vector<rte_mempool*> of_core;
    for (const unsigned node : nodes) {
      rte_mempool*& pool = on_node[node];
      const auto count = static_cast<unsigned>(
          per_core * static_cast<std::size_t>(std::ranges::count(nodes, node)));
      for (const int place : {static_cast<int>(node), SOCKET_ID_ANY}) {
        if (pool != nullptr) break;
        pool = pools_
                   .emplace_back(::rte_pktmbuf_pool_create(
                       fmt::format("pippin{}", pools_made++).c_str(), count, kCacheSize, 0,
                       static_cast<std::uint16_t>(room), place))
                   .get();
      }
      if (pool == nullptr)
        fail_to(
            "make a pool of packets (pippin nic setup --huge-pages reserves memory, and "
            "pippin doctor says whether the cgroup allows it)",
            rte_errno);
      of_core.push_back(pool);
    }
    return of_core;
  }

  std::vector<std::unique_ptr<rte_mempool, FreePool>> pools_;
  std::deque<dpdk::Port> open_ports_;
  std::deque<PortQueues> queues_;
};

}  // namespace
}  // namespace pippin::net::dpdk

pippin::net::stack::Device* pippin_open_dpdk_device(const pippin::net::stack::Settings& settings,
                                                    std::span<const unsigned> nodes) {
  return new pippin::net::dpdk::DpdkDevice{settings, nodes};
}
