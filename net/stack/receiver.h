#pragma once

#include "net/stack/mailbox.h"
#include "net/stack/reassembly.h"
#include "net/stack/sender.h"

namespace pippin::net::stack {

/// The way up on one core, from frames to mailboxes. Each call takes over the buffer that it is
/// given.
class Receiver {
 public:
  Receiver(Station& station, Neighbours& neighbours, Sender& sender);

  /// Indexed by UDP port.
  std::span<Mailbox*> mailboxes() const {
    return {reinterpret_cast<Mailbox**>(mailboxes_.data()), 65'536};
  }

  void take_frames(std::span<const Frame> frames, unsigned port);

  /// For a fragment that is this core's to put together.
  void take_fragment(const Frame& frame);

  /// Passes a `Note::Kind::kDatagram` to the core whose socket it is for. False if there is none,
  /// and then the buffer is still the caller's.
  bool steer(const Note& datagram, bool is_spread);

  /// For one that has reached that core.
  void deliver(const Note& datagram);

  void tick() { reassembly_.expire(station_.now); }

 private:
  // With a verdict, the buffer is still the caller's.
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
