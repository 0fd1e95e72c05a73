#pragma once

#include <pippin/net/udp.h>

#include "apps/bench/measurement.h"

namespace pippin::bench {

/// Sends back what comes, for good. With a batch of 1, by the calls that copy.
[[noreturn]] void echo_datagrams(net::UdpSocket& socket, std::size_t batch);

/// One socket's datagrams to an echo server. Each begins with its number and the time.
class UdpFlow {
 public:
  static constexpr std::size_t kSmallest = 16;

  struct Plan {
    std::size_t size = 0;
    std::size_t batch = 0;
    std::uint64_t in_flight = 0;
    double rate = 0;  ///< A second, whatever comes back; or 0, to keep so many in flight.
  };

  /// Parks until the server has answered once.
  UdpFlow(const net::Address& server, const Plan& plan);

  /// Sends until `end`, and records the echoes that come between the two times.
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
  std::uint64_t settled_ = 0;  // Those before this number have come back, or count as lost.
};

}  // namespace pippin::bench
