#include "rdma/verbs/completion_queue.h"

#include <algorithm>

#include "base/fail.h"

namespace pippin::rdma::verbs {
namespace {

/// Spreads the cores' interrupts over the device's vectors.
int vector_of(const runtime::Core& core, const ibv_context& device) {
  return static_cast<int>(core.index()) % std::max(device.num_comp_vectors, 1);
}

}  // namespace

CompletionQueue::CompletionQueue(runtime::Core& core, ibv_context& device, std::size_t capacity)
    : poller_{core.poller()},
      channel_{
          own(library().ibv_create_comp_channel(&device), "create an RDMA completion channel")},
      queue_{own(library().ibv_create_cq(&device, static_cast<int>(capacity), nullptr,
                                         channel_.get(), vector_of(core, device)),
                 "create an RDMA completion queue")},
      watch_{poller_, channel_->fd, POLLIN, runtime::Urgency::kOnlyAsleep,
             [this] { acknowledge_event(); }} {
  make_non_blocking(channel_->fd);
}

bool CompletionQueue::prepare_to_sleep() noexcept {
  if (taken_ != 0) return false;
  if (!armed_) armed_ = ::ibv_req_notify_cq(queue_.get(), 0) == 0;
  take();  // Poll again: a completion that arrived before arming raises no event.
  return armed_ && taken_ == 0;
}

void CompletionQueue::wait(Time deadline) {
  if (prepare_to_sleep()) poller_.wait_for(channel_->fd, POLLIN, deadline);
  acknowledge_event();
}

// Each arming raises one event, and the queue is not rearmed until that event has been read.
void CompletionQueue::acknowledge_event() {
  ibv_cq* queue = nullptr;
  void* context = nullptr;
  if (library().ibv_get_cq_event(channel_.get(), &queue, &context) != 0) return;
  library().ibv_ack_cq_events(queue, 1);
  armed_ = false;
}

void CompletionQueue::report_breakage() {
  fail(Errc::kConnectionLost, "the RDMA device has failed; check it with ibv_devinfo and dmesg");
}

}  // namespace pippin::rdma::verbs
