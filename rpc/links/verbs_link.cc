#include "rpc/links/verbs_link.h"

#include "rpc/frame.h"
#include "runtime/log.h"

namespace pippin::rpc {
namespace {

constexpr std::size_t kBufferSize = 8 * kKiB;

/// The most requests of one doorbell. The peer has as many receive buffers.
constexpr std::uint32_t kLongestChain = kLargestSlice / kBufferSize;
constexpr std::string_view kRefusal = "the RDMA device refused a request";
constexpr sched::WaitKind kDevice{"an RDMA device", sched::Reach::kWorld};

}  // namespace

VerbsLink::VerbsLink(CoreContext& context, const rdma_cm_id& id, std::shared_ptr<void> identifiers)
    : context_{context},
      identifiers_{std::move(identifiers)},
      port_{Port::of(context, id)},
      memory_{Mapping::of_small_pages(kLargestSlice + kLongestChain * kBufferSize)},
      memory_handle_{port_->core_port().register_buffer(memory_.bytes())} {
  const auto segments = static_cast<std::uint32_t>(port_->most_segments());
  requests_.reserve(kLongestChain);
  segments_.reserve(std::size_t{kLongestChain} * segments);
  Receiver& self = *this;
  frames_.emplace(port_->core_port(), self,
                  rdma::verbs::PairShape{IBV_QPT_RC, kLongestChain + 8, kLongestChain, segments});
  slices_.emplace(port_->core_port(), self, rdma::verbs::PairShape{IBV_QPT_RC, 2, 1, segments});
}

void VerbsLink::start_receiving() {
  for (std::uint64_t number = 0; number < kLongestChain; ++number) offer(kFirstBuffer + number);
}

MutableBytes VerbsLink::buffer_of(std::uint64_t id) const {
  return memory_.bytes().subspan(kLargestSlice + (id - kFirstBuffer) * kBufferSize, kBufferSize);
}

void VerbsLink::offer(std::uint64_t id) noexcept {
  // A pair that has failed would complete the receive at once, again and again.
  if (!frames_ || !lost_because_.empty()) return;
  ibv_sge segment{reinterpret_cast<std::uintptr_t>(buffer_of(id).data()), kBufferSize,
                  memory_handle_->lkey};
  ibv_recv_wr request{id, nullptr, &segment, 1};
  ibv_recv_wr* refused = nullptr;
  if (::ibv_post_recv(&frames_->handle(), &request, &refused) != 0) lose(kRefusal);
}

void VerbsLink::shut() noexcept {
  lose("this side closed it");
  hang_up_.reset();
  close();
  arrivals_.clear();
}

void VerbsLink::follow(net::Socket control) {
  hang_up_.emplace(context_.core().poller(), control_.emplace(std::move(control)).fd(), POLLRDHUP,
                   runtime::Urgency::kSoon, [this] {
                     // First collect what the peer sent before closing, or it would be lost.
                     port_->poll();
                     lose("it closed the connection");
                   });
}

std::size_t VerbsLink::send(Pieces pieces) { return post(frames_, pieces, kBufferSize); }

std::size_t VerbsLink::send_slice(Pieces pieces) {
  if (std::exchange(peer_is_ready_, false)) return post(slices_, pieces, kLargestSlice);
  await(sched::kNever, [this] { return peer_is_ready_; });
  return 0;
}

std::size_t VerbsLink::post(const std::optional<Pair>& pair, Pieces pieces, std::size_t unit) {
  check_is_up();
  requests_.clear();
  segments_.clear();
  staged_ = 0;
  std::size_t room = 0;  // Bytes that still fit in the last request.
  const std::size_t size = for_first(pieces, kLargestSlice, [&](Bytes rest) {
    while (!rest.empty()) {
      if (room == 0) {
        ibv_send_wr& request = requests_.emplace_back();
        request.next = &request + 1;
        request.opcode = IBV_WR_SEND;
        request.sg_list = segments_.data() + segments_.size();
        room = unit;
      }
      const Bytes part = rest.first(std::min(room, rest.size()));
      add_segment(requests_.back(), part);
      room -= part.size();
      rest = rest.subspan(part.size());
    }
  });
  context_.counters().staged_bytes += staged_;
  requests_.back().next = nullptr;
  requests_.back().send_flags =
      IBV_SEND_SIGNALED | (size <= pair->inline_limit() ? IBV_SEND_INLINE : 0);
  ++doorbells_;
  post_chain(*pair, requests_.front());
  await(sched::kNever, [this] { return completed_ == doorbells_; });
  gathered_from_.clear();
  return size;
}

void VerbsLink::post_chain(const Pair& pair, ibv_send_wr& first) {
  ibv_send_wr* refused = nullptr;
  if (::ibv_post_send(&pair.handle(), &first, &refused) != 0) lose(kRefusal);
}

// The last entry of a gather list is reserved for the staging buffer, so that whatever remains of
// the request can always be copied there.
void VerbsLink::add_segment(ibv_send_wr& request, Bytes part) {
  constexpr std::size_t kShortestWorthGathering = 256;
  const auto size = static_cast<std::uint32_t>(part.size());
  const bool has_room = static_cast<std::size_t>(request.num_sge) + 2 <= port_->most_segments();
  if (auto registration =
          has_room && size >= kShortestWorthGathering ? registration_if_any(part) : nullptr) {
    segments_.push_back(
        {reinterpret_cast<std::uintptr_t>(part.data()), size, registration->handle->lkey});
    ++request.num_sge;
    gathered_from_.push_back(std::move(registration));
    return;
  }
  std::byte* const place = memory_.data() + std::exchange(staged_, staged_ + size);
  std::memcpy(place, part.data(), size);
  if (request.num_sge != 0 && segments_.back().lkey == memory_handle_->lkey) {
    segments_.back().length += size;
  } else {
    segments_.push_back({reinterpret_cast<std::uintptr_t>(place), size, memory_handle_->lkey});
    ++request.num_sge;
  }
}

std::shared_ptr<const Port::Registration> VerbsLink::registration_if_any(Bytes part) {
  try {
    if (may_register_) return port_->registration_of(part);
  } catch (const Error& error) {
    may_register_ = false;
    runtime::log("an RPC connection copies all that it sends from now on: {}", error.what());
  }
  return nullptr;
}

void VerbsLink::let_go() noexcept {
  if (gathered_from_.empty()) return;
  const Shield shield;
  const Time deadline = Deadline{std::chrono::seconds{1}}.time();
  for (const std::uint64_t doorbell = doorbells_; completed_ < doorbell;) {
    if (lost_because_.empty() && news_.wait(kDevice, deadline)) continue;
    lose("it stopped receiving");
    return close();
  }
}

Bytes VerbsLink::receive() {
  recycle_delivered();
  await(sched::kNever, [this] { return !arrivals_.empty(); });
  delivered_ = arrivals_.front();
  arrivals_.pop_front();
  return buffer_of(delivered_->wr_id).first(delivered_->byte_len);
}

std::size_t VerbsLink::receive_slice(MutableBytes into) {
  recycle_delivered();
  check_is_up();
  const std::shared_ptr<const Port::Registration> registration = port_->registration_of(into);
  require(registration != nullptr, "a large message is received outside any region");
  ibv_sge place{reinterpret_cast<std::uintptr_t>(into.data()),
                static_cast<std::uint32_t>(into.size()), registration->handle->lkey};
  ibv_recv_wr receive{kReceiveSlice, nullptr, &place, 1};
  ibv_send_wr ready{};
  ready.wr_id = kReadyForSlice;
  ready.opcode = IBV_WR_SEND_WITH_IMM;
  ready.send_flags = IBV_SEND_SIGNALED;

  slice_size_.reset();
  ibv_recv_wr* refused = nullptr;
  if (::ibv_post_recv(&slices_->handle(), &receive, &refused) != 0) lose(kRefusal);
  post_chain(*frames_, ready);
  await(Deadline{std::chrono::seconds{10}}.time(), [this] { return slice_size_.has_value(); });
  if (slice_size_ != into.size()) fail(Errc::kCorrupt, "it sent less of a slice than it announced");
  return into.size();
}

void VerbsLink::await(Time deadline, FunctionRef<bool()> done) {
  try {
    while (!done()) {
      check_is_up();
      if (!news_.wait(kDevice, deadline)) lose("it stopped in the middle of a message");
    }
  } catch (...) {
    lose("this side closed it");
    close();
    throw;
  }
}

void VerbsLink::complete(const ibv_wc& completion) noexcept {
  const bool is_buffer = completion.wr_id >= kFirstBuffer;
  if (completion.status != IBV_WC_SUCCESS) {
    lose(rdma::verbs::library().ibv_wc_status_str(completion.status));
  } else if (is_buffer && (completion.wc_flags & IBV_WC_WITH_IMM) != 0) {
    peer_is_ready_ = true;
  } else if (is_buffer && completion.byte_len != 0) {
    arrivals_.push_back(completion);
    return news_.wake_all();
  } else if (completion.wr_id == kSend) {
    ++completed_;
  } else if (completion.wr_id == kReceiveSlice) {
    slice_size_ = completion.byte_len;
  }
  if (is_buffer) offer(completion.wr_id);
  news_.wake_all();
}

void VerbsLink::lose(std::string_view why) noexcept {
  if (lost_because_.empty()) lost_because_ = why;
  news_.wake_all();
}

void VerbsLink::close() noexcept {
  frames_.reset();
  slices_.reset();
  if (control_) ::shutdown(control_->fd(), SHUT_RDWR);
}

void VerbsLink::check_is_up() const {
  if (!lost_because_.empty()) fail(Errc::kConnectionLost, "{}", lost_because_);
}

void VerbsLink::recycle_delivered() {
  if (delivered_) offer(std::exchange(delivered_, std::nullopt)->wr_id);
}

}  // namespace pippin::rpc
