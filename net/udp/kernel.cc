#include <linux/sock_diag.h>
#include <netinet/udp.h>

#include "net/socket.h"
#include "net/udp/counters.h"
#include "net/udp/kernel_batch.h"

namespace pippin::net {
namespace {

/// The state that a core's sockets share. They co-own it, since they may outlive the service.
struct KernelCommons {
  KernelBatch batch;
  UdpCounters counters;
  std::vector<int> descriptors;
};

std::uint64_t drops_of(int fd) {
  std::array<std::uint32_t, SK_MEMINFO_VARS> figures{};
  socklen_t size = sizeof figures;
  ::getsockopt(fd, SOL_SOCKET, SO_MEMINFO, figures.data(), &size);
  return figures[SK_MEMINFO_DROPS];
}

struct KernelUdpService final : runtime::Service {
  static std::shared_ptr<KernelCommons> commons_here() {
    runtime::Core& core = runtime::Core::here();
    auto* const service = core.find<KernelUdpService>();
    return (service != nullptr ? *service : core.start<KernelUdpService>()).commons;
  }

  void report(runtime::Metrics& metrics) const override {
    UdpCounters counters = commons->counters;
    for (const int fd : commons->descriptors) counters[Drop::kSocketFull] += drops_of(fd);
    counters.report(metrics, "kernel");
  }

  std::shared_ptr<KernelCommons> commons = std::make_shared<KernelCommons>();
};

class KernelSocket final : public UdpBackend {
 public:
  explicit KernelSocket(Socket socket) : socket_{std::move(socket)} {
    int size = 0;
    socklen_t length = sizeof size;
    segments_ = ::getsockopt(fd(), SOL_UDP, UDP_SEGMENT, &size, &length) == 0;
    commons_->descriptors.push_back(fd());
  }

  ~KernelSocket() override {
    if (home.is_inherited()) return;
    if (sched::Scheduler::of_thread() != nullptr) {
      require(home.is_here(),
              "a UDP socket was destroyed on another core than the one that bound it");
      const Shield shield;
      scheduler_.cancel(poller_);
      scheduler_.wait_for(poller_);
    }
    commons_->counters[Drop::kSocketFull] += drops_of(socket_.fd());
    std::erase(commons_->descriptors, socket_.fd());
  }

  std::string_view name() const override { return "kernel"; }
  Address address() const override { return socket_.local_address(); }
  int fd() const override { return socket_.fd(); }

  void connect(const raw::Peer& peer) override {
    const Address whole = peer.address();
    if (::connect(fd(), whole.get(), whole.size()) != 0) report(errno);
  }

  void send(Bytes bytes, const raw::Peer& to, Time deadline) override {
    const Address whole = to.address();
    persist(true, deadline, [&] {
      return result_of(::sendto(fd(), bytes.data(), bytes.size(), 0, whole.get(), whole.size()));
    });
    ++commons_->counters.sent;
  }

  Datagram receive(MutableBytes into, Time deadline) override {
    sockaddr_storage storage{};
    auto* const from = reinterpret_cast<sockaddr*>(&storage);
    socklen_t length = sizeof storage;
    const std::size_t size = persist(false, deadline, [&] {
      return result_of(::recvfrom(fd(), into.data(), into.size(), MSG_TRUNC, from, &length));
    });
    ++commons_->counters.received;
    return {std::min(size, into.size()), size > into.size(), {from, length}};
  }

  void send_packets(std::span<Packet> packets, Time deadline) override {
    while (!packets.empty()) {
      const std::size_t sent = persist(true, deadline, [&] { return try_to_send(packets); });
      for (Packet& packet : packets.first(sent)) {
        if (contents_of(packet).pool != nullptr) packet = {};
        packet.resize(0);  // Keep the memory for reuse.
        contents_of(packet).peer = {};
      }
      commons_->counters.sent += sent;
      packets = packets.subspan(sent);
    }
  }

  std::size_t receive_packets(std::span<Packet> into, Time deadline) override {
    const std::size_t count =
        persist(false, deadline, [&] { return commons_->batch.receive(fd(), into); });
    commons_->counters.received += count;
    return count;
  }

  void prepare(Packet& packet, std::size_t size) override { packet.resize(size); }

  Awaitable awaitable() override {
    return Awaitable::of<&KernelSocket::is_readable>(*this, readers_);
  }

 private:
  static long result_of(long returned) { return returned >= 0 ? returned : -errno; }

  [[noreturn]] static void report(int error) {
    fail(error == EMSGSIZE ? Errc::kInvalidArgument : Errc::kUnavailable, "{}",
         runtime::io_failure(error));
  }

  /// Calls `attempt` until it succeeds, parking whenever the socket is not ready.
  template <class Attempt>
  std::size_t persist(bool sending, Time deadline, Attempt attempt) {
    // Yield now and then: on a socket that is always ready, this fiber would never park.
    constexpr unsigned kCallsPerYield = 16;
    scheduler_.check_may_park();
    if (++calls_ % kCallsPerYield == 0) scheduler_.yield();
    for (;;) {
      const long result = attempt();
      if (result >= 0) return static_cast<std::size_t>(result);
      if (result == -EAGAIN) {
        sending ? socket_.await_writable(deadline) : socket_.await_readable(deadline);
      } else if (result !=
                 -ECONNREFUSED) {  // It concerns an earlier datagram, which is simply lost.
        report(static_cast<int>(-result));
      }
    }
  }

  /// Sends a batch, and retries without UDP segmentation offload if the kernel refuses that, as it
  /// does for a route with a small MTU or a device without checksum offload.
  long try_to_send(std::span<Packet> packets) {
    const long result = commons_->batch.send(fd(), packets, segments_);
    if (!segments_ || (result != -EINVAL && result != -EIO && result != -EMSGSIZE)) return result;
    const long without = commons_->batch.send(fd(), packets, false);
    segments_ = without < 0;
    return without;
  }

  /// If the socket is not readable, makes sure that a fiber waits for it and then wakes `readers_`.
  bool is_readable() const {
    if (!poller_.has_ended()) return false;
    pollfd request{fd(), POLLIN, 0};
    ::poll(&request, 1, 0);
    if ((request.revents & POLLIN) != 0) return true;
    // Clear a pending error, such as "port unreachable", by reading it. Otherwise the wait below
    // would return at once.
    if ((request.revents & POLLERR) != 0) {
      int error = 0;
      socklen_t size = sizeof error;
      ::getsockopt(fd(), SOL_SOCKET, SO_ERROR, &error, &size);
    }
    scheduler_.spawn(poller_, {scheduler_.current().inherited.role}, [this] {
      try {
        socket_.await_readable(sched::kNever);
      } catch (const Error&) {
        // The readers will meet the same error, and report it.
      }
      readers_.wake_all();
    });
    return false;
  }

  sched::Scheduler& scheduler_ = sched::Scheduler::here();
  std::shared_ptr<KernelCommons> commons_ = KernelUdpService::commons_here();
  mutable sched::WaitQueue readers_;
  mutable sched::FiberSet poller_;
  mutable Socket socket_;
  bool segments_ = false;
  unsigned calls_ = 0;
};

}  // namespace

std::unique_ptr<UdpBackend> bind_in_kernel(const Address& address, bool share_port) {
  return std::make_unique<KernelSocket>(Socket::bind(address, SOCK_DGRAM, share_port));
}

}  // namespace pippin::net
