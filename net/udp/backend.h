#pragma once

#include <pippin/net/udp.h>

#include "base/bytes.h"
#include "net/udp/pool.h"

namespace pippin::net {

/// The implementation of a `UdpSocket`, with the same methods. They are called on the socket's
/// core, with every peer address filled in. Error messages are clauses, like `Socket`'s.
class UdpBackend {
 public:
  UdpBackend() { home.check("a UDP socket"); }
  virtual ~UdpBackend() = default;

  virtual std::string_view name() const = 0;
  virtual Address address() const = 0;
  virtual int fd() const { return -1; }

  virtual void connect(const raw::Peer& peer) = 0;
  virtual void send(Bytes bytes, const raw::Peer& to, Time deadline) = 0;
  virtual Datagram receive(MutableBytes into, Time deadline) = 0;
  virtual void send_packets(std::span<Packet> packets, Time deadline) = 0;
  virtual std::size_t receive_packets(std::span<Packet> into, Time deadline) = 0;
  virtual void prepare(Packet& packet, std::size_t size) = 0;
  virtual Awaitable awaitable() = 0;

  static raw::Contents& contents_of(Packet& packet) { return packet.contents_; }

  sched::Home home;
  raw::Peer connected_to;
};

std::unique_ptr<UdpBackend> bind_in_kernel(const Address& address, bool share_port);

}  // namespace pippin::net

// Defined by net/stack/.
namespace pippin::net::stack {

/// Null unless the runtime uses the stack, and `address` is the stack's or `0.0.0.0`. Parks.
std::unique_ptr<UdpBackend> bind(const Address& address, bool share_port);

}  // namespace pippin::net::stack
