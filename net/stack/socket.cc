#include <sys/socket.h>

#include "base/fail.h"
#include "net/stack/lane.h"
#include "net/udp/backend.h"

namespace pippin::net::stack {
namespace {

class StackSocket final : public UdpBackend {
 public:
  StackSocket(Lane& lane, const raw::Peer& own, bool share_port)
      : lane_{lane}, own_{own}, shares_port_{share_port} {
    own_.port = lane.station.host.directory.lock(own.port, lane.station.core, share_port,
                                                 runtime::Core::here().random());
    lane.receiver.mailboxes()[own_.port] = &mailbox_;
  }

  ~StackSocket() override {
    if (!mailbox_.is_served || home.is_inherited()) return;
    require(home.is_here(),
            "a UDP socket was destroyed on another core than the one that bound it");
    lane_.receiver.mailboxes()[own_.port] = nullptr;
    lane_.station.host.directory.release(own_.port, lane_.station.core);
  }

  std::string_view name() const override { return "dpdk"; }
  Address address() const override { return own_.address(); }

  void connect(const raw::Peer& peer) override {
    check_is_served();
    check_route(peer, 0);
    if (shares_port_)
      fail(Errc::kInvalidArgument,
           "the stack deals a shared port's flows by their hash; bind without share_port");
    mailbox_.only_from = peer;
  }

  void send(Bytes bytes, const raw::Peer& to, Time deadline) override {
    take_turn(1, deadline);
    check_route(to, bytes.size());
    send_copy(bytes, to);
  }

  void send_packets(std::span<Packet> packets, Time deadline) override {
    for (std::size_t allowed = 0, i = 0; i < packets.size(); ++i, --allowed) {
      if (allowed == 0) take_turn(allowed = std::min(packets.size() - i, kBurst), deadline);
      raw::Contents& packet = contents_of(packets[i]);
      check_route(packet.peer, packet.size);
      const bool is_one_frame = lane_.sender.fits(packet.size);
      const bool is_in_place = packet.pool == &lane_.station.queues && is_one_frame &&
                               packet.peer.ip[0] != lane_.station.host.settings.address;
      if (is_in_place) [[likely]] {
        lane_.sender.send_in_place(own_.port, packet);
        packet = {};
        --lane_.station.queues.lent;
        ++lane_.station.counters.sent;
      } else {
        send_copy(packets[i].bytes(), packet.peer);
        packets[i] = {};
        if (!is_one_frame) allowed = 1;
      }
    }
  }

  Datagram receive(MutableBytes into, Time deadline) override {
    Packet packet;
    receive_packets({&packet, 1}, deadline);
    const Bytes kept = packet.bytes().first(std::min(into.size(), packet.bytes().size()));
    std::ranges::copy(kept, into.begin());
    return {kept.size(), kept.size() < packet.bytes().size(), packet.peer()};
  }

  std::size_t receive_packets(std::span<Packet> into, Time deadline) override {
    static constexpr sched::WaitKind kDatagram{"a datagram", sched::Reach::kWorld};
    scheduler_.check_may_park();
    while (!mailbox_.has_mail()) {
      check_is_served();
      if (!mailbox_.readers.wait(kDatagram, deadline))
        fail(Errc::kTimedOut, "the peer did not act in time");
    }
    into = into.first(std::min(into.size(), mailbox_.size()));
    for (Packet& packet : into) {
      raw::Contents& contents = contents_of(packet);
      if (contents.handle != nullptr) raw::release(contents);
      contents = mailbox_.pop();
    }
    lane_.station.counters.received += into.size();
    return into.size();
  }

  void prepare(Packet& packet, std::size_t size) override {
    check_is_served();
    Queues& queues = lane_.station.queues;
    packet = {};
    const Frame frame =
        lane_.sender.fits(size) && queues.lent < kMostLent ? queues.allocate() : Frame{};
    if (frame.handle == nullptr) return packet.resize(size);
    ++queues.lent;
    const auto capacity =
        static_cast<std::uint32_t>(lane_.station.host.settings.mtu - kUdpOverhead);
    contents_of(packet) = {
        frame.data + kAllHeaders, static_cast<std::uint32_t>(size), capacity, frame.handle, &queues,
        sched::core_identity};
  }

  Awaitable awaitable() override {
    return Awaitable::of<&Mailbox::has_mail>(mailbox_, mailbox_.readers);
  }

 private:
  void check_is_served() const {
    if (!mailbox_.is_served) [[unlikely]]
      fail(Errc::kMisuse, "the UDP stack has stopped, as the runtime is stopping");
  }

  void check_route(const raw::Peer& to, std::size_t size) const {
    const bool fits = size + sizeof(UdpHeader) <= IpHeader::kLargestPayload;
    const auto first = static_cast<std::uint8_t>(to.ip[0]);
    const bool is_unicast = first != 0 && first != 127 && (first < 224 || to.ip[0] == kEveryIp);
    if (fits && to.family == AF_INET && is_unicast && lane_.sender.has_route_to(to.ip[0]))
        [[likely]]
      return;
    if (!fits) fail(Errc::kInvalidArgument, "the message is too long; send up to 65,507 bytes");
    if (to.family == AF_INET && is_unicast) {
      fail(Errc::kUnavailable, "{} is on another network; add &gateway=IP to dpdk://",
           text_of(to.ip[0]));
    }
    fail(Errc::kUnavailable,
         "the user-level stack has no loopback, multicast or IPv6, for {}; bind a socket to one of "
         "the kernel's addresses",
         to.address().to_string());
  }

  /// Parks until there is space to send. Also yields now and then: with a device that always has
  /// space, the fiber would never park.
  void take_turn(std::size_t datagrams, Time deadline) {
    scheduler_.check_may_park();
    sent_in_a_row_ += datagrams;
    if (sent_in_a_row_ > 4 * kBurst) {
      sent_in_a_row_ = 0;
      scheduler_.yield();
    }
    check_is_served();
    if (!lane_.await_room(deadline)) fail(Errc::kTimedOut, "the NIC took nothing in time");
  }

  void send_copy(Bytes bytes, const raw::Peer& to) {
    ++lane_.station.counters.sent;
    if (to.ip[0] != lane_.station.host.settings.address)
      return lane_.sender.send_copy(own_.port, to, bytes);
    const raw::Contents copy = raw::on_heap(bytes.size());
    std::ranges::copy(bytes, copy.data);
    const Note note{Note::Kind::kDatagram,
                    true,
                    to.port,
                    own_.port,
                    {},
                    to.ip[0],
                    {copy.data, copy.handle, copy.size}};
    if (lane_.receiver.steer(note, false)) return;
    ++lane_.station.counters[Drop::kNoSocket];
    raw::release(copy);
  }

  sched::Scheduler& scheduler_ = sched::Scheduler::here();
  Lane& lane_;
  raw::Peer own_;
  bool shares_port_;
  Mailbox mailbox_;
  std::size_t sent_in_a_row_ = 0;
};

}  // namespace

std::unique_ptr<UdpBackend> bind(const Address& address, bool share_port) {
  if (address.family() != AF_INET || address.is_loopback()) return nullptr;
  const raw::Peer own = raw::Peer::of(address);
  Lane* const lane = Lane::here(own.ip[0]);
  if (lane == nullptr || (own.ip[0] != 0 && own.ip[0] != lane->station.host.settings.address))
    return nullptr;
  return std::make_unique<StackSocket>(*lane, own, share_port);
}

}  // namespace pippin::net::stack
