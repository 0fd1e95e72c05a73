#pragma once

#include <bitset>
#include <list>

#include <pippin/net/packet.h>

#include "net/stack/parse.h"

namespace pippin::net::stack {

/// One core's IP reassembly. It holds at most `kMostDatagrams` partial datagrams, and evicts the
/// oldest to start another.
class Reassembly {
 public:
  static constexpr std::size_t kMostDatagrams = 64;
  static constexpr Duration kLifetime = std::chrono::seconds{2};

  explicit Reassembly(UdpCounters& counters) : counters_{counters} {}

  /// Returns the whole IP payload, if this fragment completes it. A fragment that overlaps another
  /// causes the datagram to be dropped, since there is no telling which is right.
  std::optional<Packet> add(const IpPacket& fragment, Time now);

  void expire(Time now);

 private:
  struct Partial {
    IpHeader first_seen;
    Time began;
    Packet payload{};
    std::bitset<IpHeader::kLargestPayload / 8 + 1> has_unit{};
    std::size_t bytes = 0;
    bool has_end = false;
  };

  std::list<Partial>::iterator find_or_begin(const IpHeader& header, Time now);
  static Verdict fit(Partial& partial, const IpPacket& fragment);

  UdpCounters& counters_;
  std::list<Partial> partials_;  // Oldest first.
};

}  // namespace pippin::net::stack
