#include "net/stack/receiver.h"

#include <sys/socket.h>

#include "net/udp/backend.h"

namespace pippin::net::stack {

Receiver::Receiver(Station& station, Neighbours& neighbours, Sender& sender)
    : station_{station},
      settings_{station.host.settings},
      neighbours_{neighbours},
      sender_{sender},
      reassembly_{station.counters},
      mailboxes_{Mapping::of_small_pages(65'536 * sizeof(void*))} {}

void Receiver::take_frames(std::span<const Frame> frames, unsigned port) {
  for (const Frame& frame : frames) prefetch(frame.data);
  for (const Frame& frame : frames) {
    if (const Verdict fault = take_frame(frame, port)) [[unlikely]]
      station_.drop(frame, *fault);
  }
}

[[gnu::always_inline]] inline Verdict Receiver::take_frame(const Frame& frame, unsigned port) {
  const Device::Port& own = station_.host.device->ports[port];
  std::uint16_t type = 0;
  if (const Verdict fault = parse_ethernet(frame.bytes(), own.mac, settings_.mtu, type))
    return fault;
  const Bytes inside = frame.bytes().subspan(sizeof(EthernetHeader));
  if (type == EthernetHeader::kArp) [[unlikely]] {
    Arp arp{};
    if (const Verdict fault = parse_arp(inside, arp)) return fault;
    neighbours_.receive(arp, port);
    station_.queues.free(frame.handle);
    return {};
  }

  IpPacket packet;
  if (const Verdict fault = parse_ip(inside, frame.is_summed, packet)) return fault;
  // Every port receives a broadcast, so accept it only on port 0, to avoid duplicates.
  const Ip to = packet.header.to;
  if (to != settings_.address && (!settings_.is_broadcast(to) || port != 0)) return Drop::kNotOurs;
  // Drop packets with a forged source: a reply to our own address would loop forever, and a reply
  // to a broadcast address would go to every host.
  const Ip from = packet.header.from;
  const auto is_our_own = [&] { return load<EthernetHeader>(frame.data).from == own.mac; };
  if (from == settings_.address ? !is_our_own() : settings_.is_broadcast(from))
    return Drop::kMalformed;
  if (!packet.header.is_fragment()) [[likely]]
    return take_payload(packet, {.frame = frame}, own.spreads_flows);

  // Only the first fragment has the UDP ports, so fragments are steered by source address alone.
  // That brings all the fragments of a datagram to the same core.
  const auto core =
      static_cast<unsigned>(scale_to(flow_hash(packet.header.from, 0, 0), station_.host.cores));
  if (core == station_.core) {
    take_fragment(frame);
  } else if (!station_.host.tell(station_.core, core,
                                 {.kind = Note::Kind::kFragment, .frame = frame})) {
    return Drop::kCoreBusy;
  }
  return {};
}

void Receiver::take_fragment(const Frame& frame) {
  IpPacket packet;
  parse_ip(frame.bytes().subspan(sizeof(EthernetHeader)), true, packet);
  std::optional<Packet> whole = reassembly_.add(packet, station_.now);
  station_.queues.free(frame.handle);
  if (!whole) return;

  packet.payload = whole->bytes();
  packet.header.fragment = 0;
  const Note holder{.is_on_heap = true,
                    .frame = {.handle = std::exchange(UdpBackend::contents_of(*whole), {}).handle}};
  if (const Verdict fault = take_payload(packet, holder, false)) {
    ++station_.counters[*fault];
    discard(holder, station_.queues);
  }
}

[[gnu::always_inline]] inline Verdict Receiver::take_payload(const IpPacket& packet,
                                                             const Note& holder, bool is_spread) {
  if (packet.header.protocol == IpHeader::kUdp) [[likely]] {
    UdpDatagram datagram;
    if (const Verdict fault = parse_udp(packet, holder.frame.is_summed, datagram)) return fault;
    // Drop a reassembled datagram whose UDP length is less than its IP payload. It could pin far
    // more memory than its socket accounts for.
    if (holder.is_on_heap && datagram.payload.size() + sizeof(UdpHeader) != packet.payload.size())
      return Drop::kMalformed;
    const Frame payload{const_cast<std::byte*>(datagram.payload.data()), holder.frame.handle,
                        static_cast<std::uint32_t>(datagram.payload.size())};
    const Note note{Note::Kind::kDatagram,
                    holder.is_on_heap,
                    datagram.to_port,
                    datagram.from_port,
                    {},
                    packet.header.from,
                    payload};
    if (steer(note, is_spread)) [[likely]]
      return {};
    report_closed_port(packet);
    return Drop::kNoSocket;
  }
  if (packet.header.protocol != IpHeader::kIcmp) return Drop::kUnsupported;
  if (packet.header.to != settings_.address) return Drop::kNotOurs;
  IcmpHeader header;
  if (const Verdict fault = parse_icmp(packet, header)) return fault;
  header.type = IcmpHeader::kEchoReply;
  sender_.send_icmp(packet.header.from, header, packet.payload.subspan(sizeof header));
  discard(holder, station_.queues);
  return {};
}

bool Receiver::steer(const Note& datagram, bool is_spread) {
  const PortDirectory& directory = station_.host.directory;
  const std::optional<unsigned> core =
      is_spread && directory.has(datagram.port, station_.core)
          ? station_.core
          : directory.pick(datagram.port,
                           flow_hash(datagram.ip, datagram.from_port, datagram.port));
  if (!core) return false;
  if (*core == station_.core) {
    deliver(datagram);
  } else if (!station_.host.tell(station_.core, *core, datagram)) {
    ++station_.counters[Drop::kCoreBusy];
    discard(datagram, station_.queues);
  }
  return true;
}

void Receiver::deliver(const Note& datagram) {
  Mailbox* const mailbox = mailboxes()[datagram.port];
  const Frame& payload = datagram.frame;
  const raw::Peer from{{datagram.ip}, 0, datagram.from_port, AF_INET};
  const bool is_wanted =
      mailbox != nullptr && (mailbox->only_from.port == 0 || mailbox->only_from == from);
  if (!is_wanted || !mailbox->has_room_for(payload.size)) [[unlikely]] {
    ++station_.counters[is_wanted ? Drop::kSocketFull : Drop::kNoSocket];
    return discard(datagram, station_.queues);
  }
  if (datagram.is_on_heap) [[unlikely]] {
    mailbox->push({payload.data, payload.size, payload.size, payload.handle, nullptr, 0, from});
  } else if (station_.queues.lent >= kMostLent) [[unlikely]] {
    // Copy the payload and free the buffer. Otherwise slow sockets could use up the buffers that
    // all sockets receive into.
    raw::Contents copy = raw::on_heap(payload.size);
    std::ranges::copy(payload.bytes(), copy.data);
    copy.peer = from;
    mailbox->push(copy);
    station_.queues.free(payload.handle);
  } else {
    constexpr std::size_t kMostOptions = 40;
    const auto capacity = static_cast<std::uint32_t>(settings_.mtu - kUdpOverhead - kMostOptions);
    ++station_.queues.lent;
    mailbox->push({payload.data, payload.size, std::max(capacity, payload.size), payload.handle,
                   &station_.queues, sched::core_identity, from});
  }
}

void Receiver::report_closed_port(const IpPacket& packet) {
  // Limit ICMP errors to a thousand a second, in bursts of up to fifty.
  constexpr Duration kCost = std::chrono::milliseconds{1};
  const Time paid_until = std::max(complaints_paid_until_, station_.now) + kCost;
  if (packet.header.to != settings_.address || paid_until > station_.now + 50 * kCost) return;
  complaints_paid_until_ = paid_until;

  IpHeader header = packet.header;
  header.version_and_size = IpHeader{}.version_and_size;
  header.total_size = sizeof header + packet.payload.size();
  header.checksum = 0;
  header.checksum = Checksum{}.add(bytes_of(header)).to_store();
  std::array<std::byte, kUdpOverhead> quotation{};
  std::memcpy(write_fields(quotation.data(), header), packet.payload.data(), sizeof(UdpHeader));
  sender_.send_icmp(header.from, {IcmpHeader::kUnreachable, IcmpHeader::kPort}, quotation);
}

}  // namespace pippin::net::stack
