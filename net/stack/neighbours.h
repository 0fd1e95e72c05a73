#pragma once

#include <unordered_map>

#include "net/stack/outlets.h"

namespace pippin::net::stack {

/// One core's ARP table, and the frames that are waiting for an ARP reply.
class Neighbours {
 public:
  static constexpr std::size_t kMostKnown = 16'384;
  static constexpr std::size_t kMostUnknown = 256;

  Neighbours(Station& station, Outlets& outlets);
  Neighbours(const Neighbours&) = delete;
  Neighbours& operator=(const Neighbours&) = delete;
  ~Neighbours();

  /// Sends an IP packet, at once or when the neighbor has answered an ARP request.
  [[gnu::always_inline]] void send(Ip neighbour, unsigned port, const Frame& frame) {
    if (neighbour != latest_ip_ && !recall(neighbour)) [[unlikely]]
      return hold_back(neighbour, port, Frame{frame});
    outlets_.send(port, frame, latest_mac_, EthernetHeader::kIp);
  }

  /// Handles an ARP packet: answers a request for our address, and passes the sender's addresses to
  /// every core.
  void receive(const Arp& arp, unsigned port);

  /// Records a mapping. A new neighbor is added only if frames are waiting for it, or if it has
  /// sent a request for our address (`has_asked`).
  void learn(Ip ip, const Mac& mac, bool has_asked);

  /// Sends a gratuitous ARP, in case other hosts have cached another MAC address for our IP
  /// address.
  void announce() { send_arp(Arp::kRequest, station_.host.settings.address, kEveryMac); }

  bool hold_frames() const { return held_back_ != 0; }

  /// Repeats unanswered requests, and refreshes or expires old entries. Call a few times a second.
  void tick();

 private:
  struct Known {
    Mac mac;
    Time heard;
    bool is_used = false;  ///< Since `tick` last reviewed the table.
  };

  struct Unknown {
    std::vector<std::pair<unsigned, Frame>> frames;
    Time next_question;
    unsigned questions = 0;
  };

  bool recall(Ip neighbour);
  void hold_back(Ip neighbour, unsigned port, const Frame& frame);
  void send_arp(std::uint16_t operation, Ip target, const Mac& to);

  Station& station_;
  Outlets& outlets_;
  Ip latest_ip_ = kEveryIp;
  Mac latest_mac_ = kEveryMac;
  std::unordered_map<Ip, Known> known_;
  std::unordered_map<Ip, Unknown> unknown_;
  std::size_t held_back_ = 0;
  Time next_review_{};
};

}  // namespace pippin::net::stack
