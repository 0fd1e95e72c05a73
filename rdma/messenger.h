#pragma once

#include <array>
#include <functional>
#include <vector>

#include "rdma/transport.h"
#include "sched/scheduler.h"

namespace pippin::rdma {

/// Small messages from this core to any client of its memory node, itself included. Sending never
/// parks or fails, so a message can be lost: whoever waits for one needs a time-out.
class Messenger {
 public:
  Messenger(Transport& transport, sched::Scheduler& scheduler);

  /// Sets the callback that the core's loop runs for each message. It must not park; it may send.
  void listen(std::function<void(Bytes)> listener) { listener_ = std::move(listener); }

  void send(ClientId to, Bytes message);

  /// Delivers incoming messages and retries the backlog. Returns whether it made any progress.
  bool poll();

  /// Drops every later message, because the transport is gone.
  void close() { closed_ = true; }

  bool has_backlog() const { return !backlog_.empty(); }
  std::uint64_t sent() const { return sent_; }
  std::uint64_t dropped() const { return dropped_; }

 private:
  /// A message to this core itself, or one that the transport could not take yet.
  struct PendingMessage {
    Time expiry;
    ClientId to;
    std::uint32_t size = 0;
    std::array<std::byte, kMaxMessageSize> bytes;
  };

  bool work_off_backlog();

  Transport& transport_;
  sched::Scheduler& scheduler_;
  ClientId self_;
  bool closed_ = false;
  std::function<void(Bytes)> listener_;
  std::vector<PendingMessage> backlog_;
  std::vector<PendingMessage> retrying_;
  std::uint64_t sent_ = 0;
  std::uint64_t dropped_ = 0;
};

}  // namespace pippin::rdma
