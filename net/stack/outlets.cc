#include "net/stack/outlets.h"

namespace pippin::net::stack {

Outlets::Outlets(Station& station)
    : station_{station}, outlets_(station.host.device->ports.size()) {
  for (Outlet& outlet : outlets_) outlet.frames.reserve(kLongestWorkQueue);
}

Outlets::~Outlets() {
  for (const Outlet& outlet : outlets_) {
    for (const Frame& frame : outlet.frames) station_.queues.free(frame.handle);
  }
}

bool Outlets::flush() {
  bool moved = false;
  for (unsigned port = 0; port < outlets_.size(); ++port) {
    if (!outlets_[port].frames.empty()) moved |= flush(port);
  }
  return moved;
}

bool Outlets::flush(unsigned port) {
  // Drop frames that are stuck for this long, or a port whose link is down would block its senders
  // forever.
  constexpr Duration kPatience = std::chrono::milliseconds{100};
  auto& [frames, stuck_since] = outlets_[port];
  if (const std::size_t sent = pass_on(port, frames); sent != 0) {
    frames.erase(frames.begin(), frames.begin() + static_cast<std::ptrdiff_t>(sent));
    stuck_since.reset();
    return true;
  }
  if (!stuck_since) stuck_since = station_.now;
  if (station_.now - *stuck_since < kPatience) return false;
  for (const Frame& frame : frames) station_.drop(frame, Drop::kDeviceBusy);
  frames.clear();
  return true;
}

std::size_t Outlets::pass_on(unsigned port, std::span<const Frame> frames) {
  const unsigned queues = station_.host.device->ports[port].queues;
  if (station_.core < queues) [[likely]]
    return station_.queues.send(port, frames);
  const auto is_refused = [&](const Frame& frame) {
    const Note note{
        .kind = Note::Kind::kTransmit, .port = static_cast<std::uint16_t>(port), .frame = frame};
    return !station_.host.tell(station_.core, station_.core % queues, note);
  };
  return static_cast<std::size_t>(std::ranges::find_if(frames, is_refused) - frames.begin());
}

}  // namespace pippin::net::stack
