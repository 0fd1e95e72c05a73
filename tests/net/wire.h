#pragma once

#include <arpa/inet.h>

#include <deque>
#include <string>

#include "base/fail.h"
#include "net/stack/lane.h"

// A device whose other end is the test, and the frames that a peer would send.
namespace pippin::net::stack::trial {

inline constexpr Mac kOurMac{2, 0, 0, 0, 0, 2};
inline constexpr Mac kTheirMac{2, 0, 0, 0, 0, 1};
inline const Ip kOurIp = ::inet_addr("192.0.2.2");
inline const Ip kTheirIp = ::inet_addr("192.0.2.1");

/// For cores that share one thread.
class Wire final : public Device {
 public:
  struct Sent {
    unsigned core;
    unsigned port;
    std::string frame;
  };

  /// Starts the stack on a new one, which lasts as long as the runtime.
  static Wire& plug_in(const std::string& more_settings = "",
                       std::vector<Port> ports = {{kOurMac}}) {
    auto wire = std::make_unique<Wire>();
    wire->ports = std::move(ports);
    Wire& plugged = *wire;
    Lane::start_everywhere(*Settings::parse("dpdk://wire?address=192.0.2.2/24" + more_settings),
                           std::move(wire));
    return plugged;
  }

  ~Wire() override { require(buffers == 0, "the stack has lost a buffer"); }

  Queues& queues_of(unsigned core) override {
    return ends_.try_emplace(core, *this, core).first->second;
  }

  /// Parks until the stack has dealt with all that has come.
  void settle() const {
    do {
      sleep_for(std::chrono::milliseconds{1});
    } while (!arriving.empty());
  }

  std::deque<std::string> arriving;  ///< At core 0, on port 0.
  std::vector<Sent> sent;
  bool is_up = true;
  std::function<bool(const std::string& frame)> take;  ///< If set, it may refuse a frame for now.
  std::size_t buffers = 0;

 private:
  struct End final : Queues {
    End(Wire& owner, unsigned index) : wire{owner}, core{index} {}

    Frame allocate() override {
      ++wire.buffers;
      void* const buffer = ::operator new(1'518);
      return {static_cast<std::byte*>(buffer), buffer};
    }

    void free(void* handle) noexcept override {
      --wire.buffers;
      ::operator delete(handle);
    }

    std::size_t receive(unsigned port, std::span<Frame> into) override {
      std::size_t count = 0;
      for (; core == 0 && port == 0 && count < into.size() && !wire.arriving.empty();
           wire.arriving.pop_front()) {
        Frame& frame = into[count++] = allocate();
        frame.size = static_cast<std::uint32_t>(wire.arriving.front().size());
        wire.arriving.front().copy(reinterpret_cast<char*>(frame.data), 1'518);
      }
      return count;
    }

    std::size_t send(unsigned port, std::span<const Frame> frames) override {
      if (!wire.is_up) return 0;
      for (const Frame& frame : frames) {
        std::string text{as_text(frame.bytes())};
        if (wire.take && !wire.take(text)) return static_cast<std::size_t>(&frame - frames.data());
        wire.sent.push_back({core, port, std::move(text)});
        free(frame.handle);
      }
      return frames.size();
    }

    Wire& wire;
    unsigned core;
  };

  std::map<unsigned, End> ends_;
};

template <Plain Header>
std::string text_from(const Header& header) {
  return std::string{as_text(bytes_of(header))};
}

inline std::string ip_frame(IpHeader header, std::string_view payload) {
  header.total_size = sizeof header + payload.size();
  header.checksum = Checksum{}.add(bytes_of(header)).to_store();
  return text_from(EthernetHeader{kOurMac, kTheirMac, EthernetHeader::kIp}) + text_from(header) +
         std::string{payload};
}

inline std::string udp_bytes(std::uint16_t from, std::uint16_t to, std::string_view payload) {
  UdpHeader header{from, to, sizeof header + payload.size()};
  header.checksum = Checksum::for_udp(kTheirIp, kOurIp, header.size.get())
                        .add(bytes_of(header))
                        .add(std::as_bytes(std::span{payload}))
                        .to_store();
  return text_from(header) + std::string{payload};
}

inline std::string fragment_frame(std::uint16_t id, std::size_t offset, bool has_more,
                                  std::string_view part) {
  return ip_frame({.id = id,
                   .fragment = offset / 8 | (has_more ? IpHeader::kMoreFragments : 0),
                   .protocol = IpHeader::kUdp,
                   .from = kTheirIp,
                   .to = kOurIp},
                  part);
}

inline std::string udp_frame(std::uint16_t from, std::uint16_t to, std::string_view payload) {
  return fragment_frame(0, 0, false, udp_bytes(from, to, payload));
}

inline std::string arp_frame(std::uint16_t operation, Ip sender) {
  return text_from(EthernetHeader{kEveryMac, kTheirMac, EthernetHeader::kArp}) +
         text_from(Arp{Arp::kIpOnEthernet, operation, kTheirMac, sender, {}, kOurIp});
}

}  // namespace pippin::net::stack::trial
