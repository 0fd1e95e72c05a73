#include "rdma/messenger.h"

#include <algorithm>

#include "base/fail.h"

namespace pippin::rdma {
namespace {

// A peer that accepts no message for this long has stalled. Its messages are then dropped, or
// retrying them would keep this core awake.
constexpr Duration kLongestDelay = std::chrono::seconds{1};
constexpr std::size_t kLongestBacklog = 65'536;

}  // namespace

Messenger::Messenger(Transport& transport, sched::Scheduler& scheduler)
    : transport_{transport}, scheduler_{scheduler}, self_{transport.node().membership().client} {}

void Messenger::send(ClientId to, Bytes message) {
  require(message.size() <= kMaxMessageSize, "a message between cores is too long");
  ++sent_;
  if (!closed_ && to != self_ && transport_.send(to, message)) return;
  if (closed_ || backlog_.size() == kLongestBacklog) {
    ++dropped_;
    return;
  }
  PendingMessage& pending_message = backlog_.emplace_back();
  pending_message.expiry = scheduler_.now() + kLongestDelay;
  pending_message.to = to;
  pending_message.size = static_cast<std::uint32_t>(message.size());
  std::ranges::copy(message, pending_message.bytes.begin());
}

bool Messenger::poll() {
  const bool received = transport_.receive([this](Bytes message) {
    if (listener_) listener_(message);
  });
  return (has_backlog() && work_off_backlog()) || received;
}

bool Messenger::work_off_backlog() {
  const Time now = scheduler_.now();
  bool moved = false;
  retrying_.swap(backlog_);
  for (const PendingMessage& pending_message : retrying_) {
    const Bytes message{pending_message.bytes.data(), pending_message.size};
    if (pending_message.to == self_) {
      if (listener_) listener_(message);
      moved = true;
    } else if (transport_.send(pending_message.to, message)) {
      moved = true;
    } else if (now < pending_message.expiry) {
      backlog_.push_back(pending_message);
    } else {
      ++dropped_;
    }
  }
  retrying_.clear();
  return moved;
}

}  // namespace pippin::rdma
