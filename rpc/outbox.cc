#include "rpc/outbox.h"

namespace pippin::rpc {

Outbox::Outbox(CoreContext& context, Link& link, std::size_t copy_below)
    : context_{context},
      scheduler_{context.core().scheduler()},
      link_{link},
      copy_below_{copy_below != 0 ? copy_below : link.copy_below()} {}

void Outbox::run() {
  try {
    for (;;) {
      await_work();
      if (!large_.empty()) cut_slice();
      send_batch();
      if (!slice_.empty()) send_slice();
    }
  } catch (...) {
    close();
    throw;
  }
}

void Outbox::post(const Header& header) {
  if (closed_) return;
  add(header);
  ask_to_send();
}

void Outbox::post(Header header, const Outgoing& message) {
  if (closed_) return;
  const wire::Extent extent = message.measure(message.value, SIZE_MAX);
  header.size = static_cast<std::uint32_t>(extent.size);
  add(header);
  add(filling_, message, extent);
  ask_to_send();
}

void Outbox::add(const Header& header) {
  filling_.add(header);
  ++frames_waiting_;
  ++context_.counters().frames;
}

std::size_t Outbox::add(Backlog& to, const Outgoing& message, const wire::Extent& extent) {
  const std::size_t gathered = to.add(message, extent);
  context_.counters().gathered_bytes += gathered;
  context_.counters().copied_bytes += extent.size - gathered;
  return gathered;
}

void Outbox::ask_to_send() {
  // Send a full batch without waiting for the turn to end, so that the peer works on it while this
  // side builds the next.
  constexpr std::size_t kFullBatch = 48 * kKiB;
  if (idle_sender_ == nullptr) return;
  if (filling_.size() >= kFullBatch) return ring();
  context_.ring_after_turn(*this);
}

void Outbox::ring() noexcept {
  if (idle_sender_ == nullptr) return;
  rung_ = true;
  scheduler_.unpark_boosted(*std::exchange(idle_sender_, nullptr));
}

void Outbox::await_work() {
  static constexpr sched::WaitKind kWork{"an RPC message to send", sched::Reach::kFibers};
  scheduler_.check_may_park();
  while (filling_.empty() && large_.empty()) {
    idle_sender_ = &scheduler_.current();
    rung_ = false;
    scheduler_.await({&kWork}, rung_);
    idle_sender_ = nullptr;
    scheduler_.check_may_park();
  }
}

void Outbox::cut_slice() {
  OutgoingMessage& outgoing = large_.front();
  outgoing.large_->pass_on(kLargestSlice, slice_);
  slice_owner_ = &outgoing;
  add({.kind = Kind::kSlice,
       .call = outgoing.call_,
       .size = static_cast<std::uint32_t>(slice_.size())});
  large_.pop_front();
  if (outgoing.large_->empty()) {
    --large_count_;
  } else {
    large_.push_back(outgoing);
  }
}

void Outbox::send_batch() {
  std::swap(filling_, sending_);
  filling_from_ += sending_.size();
  frames_waiting_ = 0;
  ++context_.counters().doorbells;
  while (!sending_.empty()) {
    const std::size_t sent = link_.send(sending_.pieces());
    sending_.advance(sent);
    sent_ += sent;
  }
  sending_.clear();
  progress_.wake_all();
}

void Outbox::send_slice() {
  while (!slice_.empty()) slice_.advance(link_.send_slice(slice_.pieces()));
  slice_.clear();
  slice_owner_ = nullptr;
  progress_.wake_all();
  // Without this yield, sending on a link that never fills up would starve the rest of the core.
  scheduler_.end_turn();
  scheduler_.yield();
}

void Outbox::close() {
  closed_ = true;
  sent_ = UINT64_MAX;
  large_.clear();
  slice_owner_ = nullptr;
  progress_.wake_all();
}

OutgoingMessage::OutgoingMessage(Outbox& outbox, const Header& header, const Outgoing& message,
                                 const wire::Extent& extent)
    : outbox_{outbox}, call_{header.call} {
  if (outbox.closed_) return;
  if (header.is_large()) [[unlikely]] {
    outbox.add(large_.emplace(), message, extent);
    outbox.add(header);
    outbox.large_.push_back(*this);
    ++outbox.large_count_;
  } else {
    outbox.add(header);
    const bool gathered = outbox.add(outbox.filling_, message, extent) != 0;
    if (gathered) needed_until_ = outbox.filling_from_ + outbox.filling_.size();
  }
  outbox.ask_to_send();
}

void OutgoingMessage::withdraw() noexcept {
  if (is_linked()) {
    unlink();
    --outbox_.large_count_;
  }
  if (outbox_.slice_owner_ == this) {
    outbox_.slice_.detach();
    outbox_.slice_owner_ = nullptr;
  } else if (large_) {
    return;
  } else if (needed_until_ > outbox_.detached_) {
    outbox_.sending_.detach();
    outbox_.filling_.detach();
    outbox_.detached_ = outbox_.filling_from_ + outbox_.filling_.size();
  }
  outbox_.link_.let_go();
}

}  // namespace pippin::rpc
