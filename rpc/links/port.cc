#include "rpc/links/port.h"

#include <mutex>
#include <set>

#include "base/fail.h"
#include "base/fork_guard.h"
#include "rpc/regions.h"

namespace pippin::rpc {
namespace {

/// Whether a queue pair in the error state will take no more buffers from its shared receive queue.
/// A device has one asynchronous event queue for the whole process, so events for other queue pairs
/// are saved for their owners.
bool has_stopped_receiving(const ibv_qp& pair) {
  static std::mutex mutex;
  const ProcessLock lock{mutex};
  auto& stopped = once([] { return std::set<const ibv_qp*>{}; });
  pollfd events{pair.context->async_fd, POLLIN, 0};
  ibv_async_event event{};
  while (::poll(&events, 1, 0) > 0 &&
         rdma::verbs::library().ibv_get_async_event(pair.context, &event) == 0) {
    if (event.event_type == IBV_EVENT_QP_LAST_WQE_REACHED) stopped.insert(event.element.qp);
    rdma::verbs::library().ibv_ack_async_event(&event);
  }
  return stopped.erase(&pair) != 0;
}

}  // namespace

std::shared_ptr<Port> Port::of(CoreContext& context, const rdma_cm_id& id) {
  std::weak_ptr<Port>& known = context.port(id.verbs, id.port_num);
  std::shared_ptr<Port> port = known.lock();
  if (!port) known = port = std::make_shared<Port>(context, id);
  return port;
}

Port::Port(CoreContext& context, const rdma_cm_id& id)
    : domain_{id},
      most_segments_{std::min<std::size_t>(domain_.most_segments(), 16)},
      completions_{context.core(), domain_.device(), 4 * kBuffers},
      buffers_{Mapping::of_small_pages(kBuffers * kBufferSize)},
      buffers_handle_{domain_.register_memory(buffers_.bytes(), IBV_ACCESS_LOCAL_WRITE)},
      receives_{domain_.make_shared_receive_queue(kBuffers)} {
  for (std::size_t i = 0; i < kBuffers; ++i) offer(kFirstBuffer + i);
  context.watch(*this);
}

rdma::verbs::QueuePair Port::open_queue_pair(User& user, std::uint32_t sends,
                                             bool shares_receives) {
  ibv_cq& queue = completions_.handle();
  const auto needed = static_cast<int>(kBuffers + (users_.size() / 2 + 1) * kRequestsPerLink);
  if (needed > queue.cqe) {
    rdma::verbs::check(rdma::verbs::library().ibv_resize_cq(&queue, 2 * needed),
                       "enlarge an RDMA completion queue");
  }
  rdma::verbs::QueuePair pair = domain_.make_queue_pair(
      IBV_QPT_RC, queue, sends, shares_receives ? 0 : 1, static_cast<std::uint32_t>(most_segments_),
      shares_receives ? receives_.get() : nullptr);
  users_[pair.handle->qp_num] = &user;
  return pair;
}

// Polls both before and after destroying the queue pair. Some providers drop a destroyed pair's
// completions, which would leak the shared queue's buffers. Others keep them, and a later pair with
// the same number would take them for its own.
void Port::close(rdma::verbs::QueuePair& pair) noexcept {
  if (!pair.handle) return;
  users_.erase(pair.handle->qp_num);
  ibv_qp_attr broken{};
  broken.qp_state = IBV_QPS_ERR;
  rdma::verbs::library().ibv_modify_qp(pair.handle.get(), &broken, IBV_QP_STATE);
  // The wait is bounded, because not every device raises the event.
  const Time limit = Deadline{std::chrono::milliseconds{2}}.time();
  while (pair.handle->srq != nullptr && !has_stopped_receiving(*pair.handle) &&
         Clock::now() < limit) {
  }
  poll();
  pair.handle.reset();
  poll();
}

Bytes Port::contents_of(const ibv_wc& completion) const {
  return buffers_.bytes().subspan((completion.wr_id - kFirstBuffer) * kBufferSize,
                                  completion.byte_len);
}

std::shared_ptr<const Port::Registration> Port::registration_of(Bytes bytes) {
  follow_regions();
  const auto behind = regions_.upper_bound(bytes.data());
  if (behind == regions_.begin()) return nullptr;
  auto& [start, known] = *std::prev(behind);
  const auto offset =
      reinterpret_cast<std::uintptr_t>(bytes.data()) - reinterpret_cast<std::uintptr_t>(start);
  if (offset + bytes.size() > known.size) return nullptr;
  if (known.registration) return known.registration;
  if (std::shared_ptr<const Mapping> region = known.region.lock()) {
    auto handle = domain_.register_memory(region->bytes(), IBV_ACCESS_LOCAL_WRITE);
    known.registration =
        std::make_shared<Registration>(Registration{std::move(region), std::move(handle)});
  }
  return known.registration;
}

bool Port::poll() noexcept {
  follow_regions();
  try {
    for (bool worked = false;; worked = true) {
      const std::span<const ibv_wc> burst = completions_.poll();
      if (burst.empty()) return worked;
      for (const ibv_wc& completion : burst) {
        if (const auto user = users_.find(completion.qp_num); user != users_.end()) {
          user->second->complete(completion);
        } else if (completion.wr_id >= kFirstBuffer) {
          recycle(completion);
        }
      }
    }
  } catch (const Error&) {
    ibv_wc fatal{};
    fatal.status = IBV_WC_FATAL_ERR;
    for (const auto& [number, user] : users_) user->complete(fatal);
    return true;
  }
}

void Port::offer(std::uint64_t buffer) noexcept {
  const std::byte* const start = buffers_.data() + (buffer - kFirstBuffer) * kBufferSize;
  ibv_sge segment{reinterpret_cast<std::uintptr_t>(start), kBufferSize, buffers_handle_->lkey};
  ibv_recv_wr request{buffer, nullptr, &segment, 1};
  ibv_recv_wr* refused = nullptr;
  ::ibv_post_srq_recv(receives_.get(), &request, &refused);  // Fails only if the device has.
}

// Updates `regions_` if the process's regions have changed. A registration keeps its region mapped,
// so one found at the same address is still for the same region, and can be kept.
void Port::follow_regions() {
  const std::uint64_t version = regions_version();
  if (std::exchange(regions_version_, version) == version) [[likely]]
    return;
  const auto before = std::exchange(regions_, {});
  for (const std::shared_ptr<const Mapping>& region : all_regions()) {
    const auto known = before.find(region->data());
    regions_[region->data()] = {region->size(), region,
                                known != before.end() ? known->second.registration : nullptr};
  }
}

}  // namespace pippin::rpc
