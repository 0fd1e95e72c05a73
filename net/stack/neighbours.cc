#include "net/stack/neighbours.h"

namespace pippin::net::stack {
namespace {

using namespace std::chrono_literals;

constexpr Duration kBetweenQuestions = 1s;
constexpr unsigned kQuestions = 3;

// An entry that is in use is refreshed after `kStaleAge`. Any entry expires after `kGreatestAge`.
constexpr Duration kStaleAge = 30s;
constexpr Duration kGreatestAge = 40s;

}  // namespace

Neighbours::Neighbours(Station& station, Outlets& outlets) : station_{station}, outlets_{outlets} {}

Neighbours::~Neighbours() {
  for (const auto& [ip, unknown] : unknown_) {
    for (const auto& [port, frame] : unknown.frames) station_.queues.free(frame.handle);
  }
}

bool Neighbours::recall(Ip neighbour) {
  const Settings& settings = station_.host.settings;
  if (const auto known = known_.find(neighbour); known != known_.end()) {
    known->second.is_used = true;
    latest_mac_ = known->second.mac;
  } else if (const auto fixed = settings.neighbours.find(neighbour);
             fixed != settings.neighbours.end()) {
    latest_mac_ = fixed->second;
  } else if (settings.is_broadcast(neighbour)) {
    latest_mac_ = kEveryMac;
  } else {
    return false;
  }
  latest_ip_ = neighbour;
  return true;
}

void Neighbours::hold_back(Ip neighbour, unsigned port, const Frame& frame) {
  // Enough for the fragments of the largest datagram at the smallest MTU.
  constexpr std::size_t kMostForOne = 128;
  if (unknown_.size() == kMostUnknown && !unknown_.contains(neighbour)) {
    return station_.drop(frame, Drop::kUnresolved);
  }
  Unknown& unknown = unknown_[neighbour];
  if (unknown.questions == 0) {
    send_arp(Arp::kRequest, neighbour, kEveryMac);
    unknown.questions = 1;
    unknown.next_question = station_.now + kBetweenQuestions;
  }
  if (held_back_ == kMostHeldBack || unknown.frames.size() == kMostForOne) {
    return station_.drop(frame, Drop::kUnresolved);
  }
  unknown.frames.emplace_back(port, frame);
  ++held_back_;
}

void Neighbours::receive(const Arp& arp, unsigned port) {
  const Host& host = station_.host;
  const bool has_asked = arp.operation == Arp::kRequest && arp.target == host.settings.address;
  if (has_asked && port == host.port_facing(arp.sender))
    send_arp(Arp::kReply, arp.sender, arp.sender_mac);
  if (arp.sender == 0 || arp.sender == host.settings.address) return;
  const Note note{.kind = Note::Kind::kNeighbour,
                  .port = static_cast<std::uint16_t>(has_asked),
                  .mac = arp.sender_mac,
                  .ip = arp.sender};
  for (unsigned core = 0; core < host.cores; ++core) {
    if (core != station_.core)
      host.tell(station_.core, core, note);  // A core that misses the note sends its own request.
  }
  learn(note.ip, note.mac, has_asked);
}

void Neighbours::learn(Ip ip, const Mac& mac, bool has_asked) {
  const Settings& settings = station_.host.settings;
  if (settings.neighbours.contains(ip) || settings.is_broadcast(ip)) return;
  const auto waiting = unknown_.extract(ip);
  const bool is_welcome = has_asked && settings.is_on_link(ip) && known_.size() < kMostKnown;
  if (!waiting && !is_welcome && !known_.contains(ip)) return;
  if (known_.size() == kMostKnown && !known_.contains(ip)) known_.erase(known_.begin());
  known_[ip] = {mac, station_.now};
  latest_ip_ = kEveryIp;
  latest_mac_ = kEveryMac;
  if (!waiting) return;
  held_back_ -= waiting.mapped().frames.size();
  for (const auto& [port, frame] : waiting.mapped().frames) send(ip, port, frame);
}

void Neighbours::tick() {
  for (auto each = unknown_.begin(); each != unknown_.end();) {
    auto& [ip, unknown] = *each;
    if (station_.now < unknown.next_question) {
      ++each;
    } else if (unknown.questions++ < kQuestions) {
      send_arp(Arp::kRequest, ip, kEveryMac);
      unknown.next_question = station_.now + kBetweenQuestions;
      ++each;
    } else {
      for (const auto& [port, frame] : unknown.frames) station_.drop(frame, Drop::kUnresolved);
      held_back_ -= unknown.frames.size();
      each = unknown_.erase(each);
    }
  }
  if (station_.now < next_review_) return;
  next_review_ = station_.now + kBetweenQuestions;
  latest_ip_ = kEveryIp;
  latest_mac_ = kEveryMac;
  std::erase_if(
      known_, [&](const auto& entry) { return station_.now - entry.second.heard > kGreatestAge; });
  for (auto& [ip, known] : known_) {
    const bool is_stale = station_.now - known.heard > kStaleAge;
    if (std::exchange(known.is_used, false) && is_stale) send_arp(Arp::kRequest, ip, kEveryMac);
  }
}

void Neighbours::send_arp(std::uint16_t operation, Ip target, const Mac& to) {
  Frame frame = station_.queues.allocate();
  if (frame.handle == nullptr) {
    ++station_.counters[Drop::kNoBuffer];
    return;
  }
  const Host& host = station_.host;
  const unsigned port = host.port_facing(target);
  const Arp arp{Arp::kIpOnEthernet,
                operation,
                host.device->ports[port].mac,
                host.settings.address,
                operation == Arp::kReply ? to : Mac{},
                target};
  write_fields(frame.data + sizeof(EthernetHeader), arp);
  frame.size = sizeof(EthernetHeader) + sizeof arp;
  outlets_.send(port, frame, to, EthernetHeader::kArp);
}

}  // namespace pippin::net::stack
