#pragma once

#include "net/stack/neighbours.h"

namespace pippin::net::stack {

/// One core's send path, from a payload to frames. A flow always uses the same port, so its packets
/// stay in order.
class Sender {
 public:
  Sender(Station& station, Neighbours& neighbours)
      : station_{station},
        settings_{station.host.settings},
        neighbours_{neighbours},
        last_id_{station.core} {}

  bool has_route_to(Ip ip) const { return next_hop(ip) != 0; }

  /// Whether the payload fits one frame.
  bool fits(std::size_t size) const { return size + kUdpOverhead <= settings_.mtu; }

  /// Takes ownership of the buffer. The payload must fit one frame, with space for the headers
  /// before it.
  [[gnu::always_inline]] void send_in_place(std::uint16_t from_port, const raw::Contents& packet) {
    const Ip to = packet.peer.ip[0];
    const std::size_t size = sizeof(UdpHeader) + packet.size;
    const bool is_left_to_device = station_.host.device->fills_checksums;
    const Frame frame{packet.data - kAllHeaders, packet.handle,
                      static_cast<std::uint32_t>(kAllHeaders + packet.size), is_left_to_device};
    const UdpHeader header =
        is_left_to_device ? UdpHeader{from_port, packet.peer.port, size,
                                      Checksum::for_udp(settings_.address, to, size).folded()}
                          : udp_header(from_port, packet.peer, {packet.data, packet.size});
    write_fields(write_ip_header(frame, IpHeader::kUdp, to, next_id(), 0), header.from, header.to,
                 header.size, header.checksum);
    neighbours_.send(next_hop(to), port_for(to, packet.peer.port, from_port), frame);
  }

  void send_copy(std::uint16_t from_port, const raw::Peer& to, Bytes payload);
  void send_icmp(Ip to, IcmpHeader header, Bytes body);

 private:
  Ip next_hop(Ip to) const {
    return settings_.is_on_link(to) || to == kEveryIp ? to : settings_.gateway;
  }

  /// The next IP ID. Each core uses a disjoint set of IDs.
  std::uint16_t next_id() {
    return static_cast<std::uint16_t>(last_id_ += std::bit_ceil(station_.host.cores));
  }

  unsigned port_for(Ip to, std::uint16_t to_port, std::uint16_t from_port) const {
    const std::size_t ports = station_.host.device->ports.size();
    return ports == 1 ? 0
                      : static_cast<unsigned>(scale_to(flow_hash(to, to_port, from_port), ports));
  }

  [[gnu::always_inline]] UdpHeader udp_header(std::uint16_t from_port, const raw::Peer& to,
                                              Bytes payload) const {
    UdpHeader header{from_port, to.port, sizeof header + payload.size()};
    const std::uint16_t sum = Checksum::for_udp(settings_.address, to.ip[0], header.size.get())
                                  .add(header.from)
                                  .add(header.to)
                                  .add(header.size)
                                  .add(payload)
                                  .to_store();
    header.checksum = sum != 0 ? sum : 0xffff;  // 0 would mean "no checksum".
    return header;
  }

  /// Returns the address just past the header.
  [[gnu::always_inline]] std::byte* write_ip_header(const Frame& frame, std::uint8_t protocol,
                                                    Ip to, std::uint16_t id,
                                                    std::size_t fragment) const {
    IpHeader header{.total_size = frame.size - sizeof(EthernetHeader),
                    .id = id,
                    .fragment = fragment,
                    .protocol = protocol,
                    .from = settings_.address,
                    .to = to};
    if (!frame.is_summed) {
      header.checksum = Checksum{}
                            .add(header.version_and_size)
                            .add(header.total_size)
                            .add(header.id)
                            .add(header.fragment)
                            .add(header.hops + 256U * protocol)
                            .add(header.from)
                            .add(to)
                            .to_store();
    }
    return write_fields(frame.data + sizeof(EthernetHeader), header.version_and_size,
                        header.service, header.total_size, header.id, header.fragment, header.hops,
                        protocol, header.checksum, header.from, to);
  }

  /// Sends the two parts as one IP datagram, in as many fragments as it takes.
  void send_ip(std::uint8_t protocol, Ip to, unsigned port, Bytes head, Bytes body);

  Station& station_;
  const Settings& settings_;
  Neighbours& neighbours_;
  unsigned last_id_;
};

}  // namespace pippin::net::stack
