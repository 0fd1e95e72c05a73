#include "rdma/verbs/completion_queue.h"

#include <fcntl.h>
#include <sys/eventfd.h>

#include <algorithm>

#include <pippin/runtime/blocking.h>

#include "base/fail.h"
#include "base/file_descriptor.h"

namespace pippin::rdma::verbs {
namespace {

/// Spreads the cores' interrupts over the device's vectors.
int vector_of(const runtime::Core& core, const ibv_context& device) {
  return static_cast<int>(core.index()) % std::max(device.num_comp_vectors, 1);
}

}  // namespace

CompletionQueue::CompletionQueue(runtime::Core& core, ibv_context& device, std::size_t capacity) {
  run_blocking([&] { create(device, capacity, vector_of(core, device)); });
  watch_.emplace(core.poller(), channel_->fd, POLLIN, runtime::Urgency::kOnlyAsleep,
                 [this] { acknowledge_event(); });
}

// Polling an extended queue of a single thread takes no lock, and reads only the wanted fields.
void CompletionQueue::create(ibv_context& device, std::size_t capacity, int vector) {
  channel_ = own(library().ibv_create_comp_channel(&device), "create an RDMA completion channel");
  make_non_blocking(channel_->fd);
  ibv_cq_init_attr_ex wish{};
  wish.cqe = static_cast<std::uint32_t>(capacity);
  wish.channel = channel_.get();
  wish.comp_vector = static_cast<std::uint32_t>(vector);
  wish.wc_flags = IBV_WC_EX_WITH_BYTE_LEN | IBV_WC_EX_WITH_QP_NUM;
  wish.comp_mask = IBV_CQ_INIT_ATTR_MASK_FLAGS;
  wish.flags = IBV_CREATE_CQ_ATTR_SINGLE_THREADED;
  extended_ = ::ibv_create_cq_ex(&device, &wish);
  queue_ = own(extended_ != nullptr ? ::ibv_cq_ex_to_cq(extended_)
                                    : library().ibv_create_cq(&device, static_cast<int>(capacity),
                                                              nullptr, channel_.get(), vector),
               "create an RDMA completion queue");
}

// Each completion gets a batch of its own. After an `ibv_next_poll` that finds nothing, Soft-RoCE
// of rdma-core 44 goes on returning completions that do not exist.
int CompletionQueue::take_extended() {
  ibv_poll_cq_attr plain{};
  int count = 0;
  for (ibv_wc& completion : burst_) {
    if (const int error = ::ibv_start_poll(extended_, &plain)) return error == ENOENT ? count : -1;
    completion.wr_id = extended_->wr_id;
    completion.status = extended_->status;
    completion.qp_num = ::ibv_wc_read_qp_num(extended_);
    if (completion.status == IBV_WC_SUCCESS) {
      completion.opcode = ::ibv_wc_read_opcode(extended_);
      completion.byte_len = ::ibv_wc_read_byte_len(extended_);
      completion.wc_flags = ::ibv_wc_read_wc_flags(extended_);
    }
    ::ibv_end_poll(extended_);
    ++count;
  }
  return count;
}

bool CompletionQueue::prepare_to_sleep() noexcept {
  if (taken_ != 0) return false;
  if (!armed_) armed_ = ::ibv_req_notify_cq(queue_.get(), 0) == 0;
  take();  // Poll again: a completion that arrived before arming raises no event.
  return armed_ && taken_ == 0;
}

// Each arming raises one event, and the queue is not rearmed until that event has been read.
void CompletionQueue::acknowledge_event() {
  ibv_cq* queue = nullptr;
  void* context = nullptr;
  if (library().ibv_get_cq_event(channel_.get(), &queue, &context) != 0) {
    if (errno == EAGAIN || errno == EINTR) return;
    // The channel of a device that was removed polls as ready for good, which would keep the core
    // awake. A watch cannot end itself, so it gets a descriptor that never is.
    const FileDescriptor quiet{::eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)};
    ::dup3(quiet.get(), channel_->fd, O_CLOEXEC);
    return;
  }
  library().ibv_ack_cq_events(queue, 1);
  armed_ = false;
}

void CompletionQueue::report_breakage() {
  fail(Errc::kConnectionLost, "the RDMA device has failed; check it with ibv_devinfo and dmesg");
}

}  // namespace pippin::rdma::verbs
