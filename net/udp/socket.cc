#include "net/socket.h"

#include "net/udp/backend.h"

namespace pippin::net {
namespace {

void complete(raw::Peer& peer, const UdpBackend& backend) {
  if (peer.family != 0) [[likely]]
    return;
  peer = backend.connected_to;
  if (peer.family == 0)
    fail(Errc::kMisuse, "a datagram has nowhere to go; give a peer, or connect");
}

}  // namespace

UdpSocket::UdpSocket(std::unique_ptr<UdpBackend> backend) : backend_{std::move(backend)} {}
UdpSocket::UdpSocket(UdpSocket&& other) noexcept = default;
UdpSocket& UdpSocket::operator=(UdpSocket&& other) noexcept = default;
UdpSocket::~UdpSocket() = default;

UdpBackend& UdpSocket::usable() const {
  UdpBackend& backend = unless_moved_from(backend_);
  if (!backend.home.is_here()) [[unlikely]]
    fail(Errc::kMisuse,
         "a UDP socket belongs to the core that bound it, and ends with its runtime");
  return backend;
}

UdpSocket UdpSocket::bind(std::string_view where, const ListenOptions& options) {
  const Address address = Address::resolve(where).front();
  if (address.family() == AF_UNIX) {
    fail(Errc::kInvalidArgument, "UDP cannot bind {}; give an IP address", quote(where));
  }
  return UdpSocket{explained([&] { return "bind UDP to " + quote(where); },
                             [&] {
                               auto backend = stack::bind(address, options.share_port);
                               return backend ? std::move(backend)
                                              : bind_in_kernel(address, options.share_port);
                             })};
}

void UdpSocket::connect(const Address& peer) {
  UdpBackend& backend = usable();
  const raw::Peer compact = raw::Peer::of(peer);
  if (compact.port == 0) fail(Errc::kInvalidArgument, "cannot connect UDP to no port; give one");
  explained([&] { return "connect UDP to " + peer.to_string(); },
            [&] { backend.connect(compact); });
  backend.connected_to = compact;
}

void UdpSocket::send(std::span<const std::byte> bytes, const Address& to, Deadline deadline) {
  UdpBackend& backend = usable();
  raw::Peer peer = raw::Peer::of(to);
  complete(peer, backend);
  explained(
      [&] { return fmt::format("send {} bytes to {}", bytes.size(), peer.address().to_string()); },
      [&] { backend.send(bytes, peer, deadline.time()); });
}

Datagram UdpSocket::receive(std::span<std::byte> into, Deadline deadline) {
  UdpBackend& backend = usable();
  return explained([] { return "receive a datagram"; },
                   [&] { return backend.receive(into, deadline.time()); });
}

std::span<Packet> UdpSocket::receive_packets(std::span<Packet> into, Deadline deadline) {
  UdpBackend& backend = usable();
  if (into.empty()) return into;
  return into.first(explained([] { return "receive a datagram"; },
                              [&] { return backend.receive_packets(into, deadline.time()); }));
}

void UdpSocket::prepare(Packet& packet, std::size_t size, const Address& to) {
  usable().prepare(packet, size);
  packet.set_peer(to);
}

void UdpSocket::send_packets(std::span<Packet> packets, Deadline deadline) {
  UdpBackend& backend = usable();
  for (Packet& packet : packets) complete(UdpBackend::contents_of(packet).peer, backend);
  explained([] { return "send a datagram"; },
            [&] { backend.send_packets(packets, deadline.time()); });
}

Awaitable UdpSocket::awaitable() const { return usable().awaitable().from_outside(); }

Address UdpSocket::address() const { return unless_moved_from(backend_).address(); }

std::string_view UdpSocket::backend() const { return unless_moved_from(backend_).name(); }

int UdpSocket::native_handle() const { return unless_moved_from(backend_).fd(); }

}  // namespace pippin::net
