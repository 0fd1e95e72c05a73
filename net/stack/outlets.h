#pragma once

#include <algorithm>
#include <tuple>

#include "net/stack/host.h"
#include "net/udp/counters.h"

namespace pippin::net::stack {

/// The state that the parts of one core's stack share.
struct Station {
  /// Counts a dropped frame, and frees it.
  void drop(Frame frame, Drop reason) {
    ++counters[reason];
    queues.free(frame.handle);
  }

  Host& host;
  unsigned core;
  Queues& queues;
  UdpCounters counters{};
  Time now{};  ///< Of the latest poll.
};

/// A core's outgoing work queues, one for each port. Each drains into the core's send queue on the
/// device or, if the device has too few queues, into the work queue of a core that has one.
class Outlets {
 public:
  explicit Outlets(Station& station);
  Outlets(const Outlets&) = delete;
  Outlets& operator=(const Outlets&) = delete;
  ~Outlets();

  /// Fills in the Ethernet header.
  [[gnu::always_inline]] void send(unsigned port, const Frame& frame, const Mac& to,
                                   std::uint16_t type) {
    write_fields(frame.data, to, station_.host.device->ports[port].mac, Big16{type});
    enqueue(port, frame);
  }

  [[gnu::always_inline]] void enqueue(unsigned port, const Frame& frame) {
    std::vector<Frame>& frames = outlets_[port].frames;
    if (frames.size() == kLongestWorkQueue) [[unlikely]]
      return station_.drop(frame, Drop::kDeviceBusy);
    Frame& last = frames.emplace_back();
    std::tie(last.data, last.handle, last.size, last.is_summed) =
        std::tie(frame.data, frame.handle, frame.size, frame.is_summed);
    if (frames.size() % kBurst == 0) flush(port);
  }

  /// Whether every port could take a few batches more, or the fragments of the largest datagram.
  bool have_room() const {
    return std::ranges::all_of(outlets_, [](const Outlet& outlet) {
      return outlet.frames.size() <= kLongestWorkQueue / 2;
    });
  }

  bool are_empty() const {
    return std::ranges::all_of(outlets_,
                               [](const Outlet& outlet) { return outlet.frames.empty(); });
  }

  /// Passes queued frames on. Returns whether any frame left a work queue.
  bool flush();

 private:
  struct Outlet {
    std::vector<Frame> frames;
    std::optional<Time> stuck_since;
  };

  bool flush(unsigned port);
  std::size_t pass_on(unsigned port, std::span<const Frame> frames);

  Station& station_;
  std::vector<Outlet> outlets_;
};

}  // namespace pippin::net::stack
