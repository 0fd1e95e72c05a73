#pragma once

#include <pippin/net/udp.h>

#include "apps/bench/measurement.h"

namespace pippin::bench {

/// Echoes every datagram, forever. With a `batch` of 1, uses the copying calls `receive` and `send`
/// instead of the packet calls.
[[noreturn]] void echo_datagrams(net::UdpSocket& socket, std::size_t batch);

/// One socket's datagrams to an echo server. Each starts with a sequence number and its send time.
class UdpFlow {
 public:
  static constexpr std::size_t kSmallest = 16;

  struct Plan {
    std::size_t size = 0;
    std::size_t batch = 0;
    std::uint64_t in_flight = 0;
    /// Datagrams per second, regardless of replies (open loop). With 0, `in_flight` datagrams are
    /// kept outstanding instead.
    double rate = 0;
  };

  /// Parks until the server has answered once.
  UdpFlow(const net::Address& server, const Plan& plan);

  /// Sends until `end`, and records the echoes that arrive between `begin` and `end`.
  void run(Time begin, Time end, Measurement& result);

  std::uint64_t sent() const { return sent_; }
  std::uint64_t echoed() const { return echoed_; }
  std::string_view backend() const { return socket_.backend(); }

 private:
  struct Stamp {
    std::uint64_t number;
    std::int64_t nanoseconds;
  };

  void send_new(std::uint64_t count, std::span<net::Packet> packets);
  void stamp_and_send(std::span<net::Packet> packets, Time now);
  void send_at_rate(Time end);
  std::span<net::Packet> await_echoes(std::span<net::Packet> into);

  Plan plan_;
  net::UdpSocket socket_;
  std::uint64_t sent_ = 0;
  std::uint64_t echoed_ = 0;
  std::uint64_t settled_ = 0;  // Datagrams numbered below this were echoed or count as lost.
};

}  // namespace pippin::bench
