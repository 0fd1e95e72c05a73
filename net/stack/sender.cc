#include "net/stack/sender.h"

namespace pippin::net::stack {

void Sender::send_copy(std::uint16_t from_port, const raw::Peer& to, Bytes payload) {
  send_ip(IpHeader::kUdp, to.ip[0], port_for(to.ip[0], to.port, from_port),
          bytes_of(udp_header(from_port, to, payload)), payload);
}

void Sender::send_icmp(Ip to, IcmpHeader header, Bytes body) {
  if (!has_route_to(to) || to == 0 || station_.host.settings.is_broadcast(to)) return;
  header.checksum = 0;
  header.checksum = Checksum{}.add(bytes_of(header)).add(body).to_store();
  send_ip(IpHeader::kIcmp, to, port_for(to, 0, 0), bytes_of(header), body);
}

void Sender::send_ip(std::uint8_t protocol, Ip to, unsigned port, Bytes head, Bytes body) {
  const std::size_t room = settings_.mtu - sizeof(IpHeader);
  const std::size_t total = head.size() + body.size();
  const std::uint16_t id = next_id();
  for (std::size_t offset = 0; offset < total;) {
    Frame frame = station_.queues.allocate();
    if (frame.handle == nullptr) {
      ++station_.counters[Drop::kNoBuffer];
      return;
    }
    const bool is_last = total - offset <= room;
    const std::size_t size = is_last ? total - offset : round_down(room, 8);
    frame.size = static_cast<std::uint32_t>(sizeof(EthernetHeader) + sizeof(IpHeader) + size);
    std::byte* const out = write_ip_header(frame, protocol, to, id,
                                           offset / 8 | (is_last ? 0 : IpHeader::kMoreFragments));
    const std::size_t from_body = size - head.size();
    std::ranges::copy(body.first(from_body), std::ranges::copy(std::exchange(head, {}), out).out);
    body = body.subspan(from_body);
    neighbours_.send(next_hop(to), port, frame);
    offset += size;
  }
}

}  // namespace pippin::net::stack
