#pragma once

#include "rpc/backlog.h"
#include "rpc/core_context.h"

namespace pippin::rpc {

class Outbox;

/// A message that is posted without copying its large fields. Their memory may be in use until this
/// object is destroyed. The destructor copies whatever the outbox still needs, and may park
/// briefly.
class OutgoingMessage : public ListHook {
 public:
  OutgoingMessage(Outbox& outbox, const Header& header, const Outgoing& message,
                  const wire::Extent& extent);
  OutgoingMessage(const OutgoingMessage&) = delete;
  OutgoingMessage& operator=(const OutgoingMessage&) = delete;
  ~OutgoingMessage() {
    if (is_in_use()) [[unlikely]]
      withdraw();
  }

  /// Parks, cancellably, until the outbox is done with the message, so that the destructor neither
  /// copies nor truncates it.
  void await_sent();

  /// Whether destroying it now would leave the message incomplete.
  bool has_slices_left() const { return is_linked(); }

 private:
  friend Outbox;

  bool is_in_use() const;
  void withdraw() noexcept;

  Outbox& outbox_;
  std::uint16_t call_;
  std::uint64_t needed_until_ = 0;
  std::optional<Backlog> large_;
};

/// What a connection has yet to send. Fibers post frames without parking. One sender fiber sends
/// all the frames posted in a turn of the loop with one doorbell, and then a slice of the next
/// large message.
class Outbox final : Doorbell {
 public:
  /// A `copy_below` of 0 means the link's default.
  Outbox(CoreContext& context, Link& link, std::size_t copy_below);

  /// Sends until the link fails or the fiber is cancelled. From then on, frames are dropped.
  [[noreturn]] void run();

  wire::Extent measure(const Outgoing& message) const {
    return message.measure(message.value, copy_below_);
  }

  /// Posts a frame that has only a header.
  void post(const Header& header);

  /// Posts a small message, copying all of it.
  void post(Header header, const Outgoing& message);

  /// How many messages wait behind the batch that is being sent.
  std::size_t waiting() const { return frames_waiting_ + large_count_; }

 private:
  friend OutgoingMessage;

  void ring() noexcept override;
  void add(const Header& header);
  std::size_t add(Backlog& to, const Outgoing& message, const wire::Extent& extent);
  void ask_to_send();
  void await_work();
  void cut_slice();
  void send_batch();
  void send_slice();
  void close();

  CoreContext& context_;
  sched::Scheduler& scheduler_;
  Link& link_;
  std::size_t copy_below_;

  Backlog filling_;
  Backlog sending_;
  std::size_t frames_waiting_ = 0;

  // Byte offsets in the stream of frames.
  std::uint64_t filling_from_ = 0;
  std::uint64_t sent_ = 0;
  std::uint64_t detached_ = 0;

  IntrusiveList<OutgoingMessage> large_;  // Messages with bytes left to slice, served round-robin.
  std::size_t large_count_ = 0;
  Backlog slice_;
  const OutgoingMessage* slice_owner_ = nullptr;

  sched::FiberState* idle_sender_ = nullptr;
  bool rung_ = false;
  bool closed_ = false;
  sched::WaitQueue progress_;
};

inline bool OutgoingMessage::is_in_use() const {
  return needed_until_ > outbox_.sent_ || is_linked() || outbox_.slice_owner_ == this;
}

inline void OutgoingMessage::await_sent() {
  static constexpr sched::WaitKind kSent{"an RPC message to leave", sched::Reach::kWorld};
  while (is_in_use()) outbox_.progress_.wait(kSent, sched::kNever);
}

}  // namespace pippin::rpc
