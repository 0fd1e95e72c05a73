#pragma once

#include "net/stack/mailbox.h"
#include "net/stack/reassembly.h"
#include "net/stack/sender.h"

namespace pippin::net::stack {

/// One core's receive path, from frames to mailboxes. Each call takes ownership of the buffer that
/// it is given.
class Receiver {
 public:
  Receiver(Station& station, Neighbours& neighbours, Sender& sender);

  /// Indexed by UDP port.
  std::span<Mailbox*> mailboxes() const {
    return {reinterpret_cast<Mailbox**>(mailboxes_.data()), 65'536};
  }

  void take_frames(std::span<const Frame> frames, unsigned port);

  /// Takes a fragment that this core is responsible for reassembling.
  void take_fragment(const Frame& frame);

  /// Passes a `Note::Kind::kDatagram` to the core that has its socket. Returns false if there is no
  /// socket, and the caller then still owns the buffer.
  bool steer(const Note& datagram, bool is_spread);

  /// Queues a datagram in its socket's mailbox, once it has reached that socket's core.
  void deliver(const Note& datagram);

  void tick() { reassembly_.expire(station_.now); }

 private:
  // If these return a reason to drop, the caller still owns the buffer.
  Verdict take_frame(const Frame& frame, unsigned port);
  Verdict take_payload(const IpPacket& packet, const Note& holder, bool is_spread);

  void report_closed_port(const IpPacket& packet);

  Station& station_;
  const Settings& settings_;
  Neighbours& neighbours_;
  Sender& sender_;
  Reassembly reassembly_;
  Mapping mailboxes_;
  Time complaints_paid_until_{};
};

}  // namespace pippin::net::stack
