#include "rdma/verbs/send_queue.h"

#include <algorithm>
#include <bit>

#include <pippin/sched/time.h>

#include "base/fail.h"
#include "base/text.h"
#include "rdma/fabric.h"

namespace pippin::rdma::verbs {
namespace {

// A completion costs a PCIe transfer, and implies that every earlier verb has completed. So only
// the last verb of a doorbell is signaled, plus one verb each time this much work has been posted.
constexpr std::size_t kVerbsPerCompletion = 16;
constexpr std::size_t kBytesLikeOneVerb = 4 * kKiB;

std::uintptr_t address_of(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }

std::uintptr_t start_of(const Owned<ibv_mr>& region) { return address_of(region->addr); }

unsigned depth_of(const Options& options) {
  return options.queue_depth.value_or(Pacing{}.queue_depth);
}

std::uint64_t verbs_to_build(bool has_atomics) {
  const std::uint64_t atomics =
      IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP | IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD;
  return IBV_QP_EX_WITH_RDMA_READ | IBV_QP_EX_WITH_RDMA_WRITE | (has_atomics ? atomics : 0);
}

}  // namespace

SendQueue::SendQueue(CorePort& port, const RemoteRegion& region, bool has_atomics,
                     const Options& options, std::string url)
    : depth_{depth_of(options)},
      slots_(std::bit_ceil(depth_)),
      mask_{slots_.size() - 1},
      region_{region},
      port_{port},
      url_{std::move(url)},
      timeout_{options.timeout},
      watchdog_{port.core(), options.timeout},
      bounce_{Mapping::of_small_pages(round_up(slots_.size() * kSmallTransfer, page_size()))},
      bounce_region_{port.register_buffer(bounce_.bytes())} {
  Receiver& self = *this;
  pair_.emplace(
      port, self,
      PairShape{.sends = depth_of(options), .builder_opcodes = verbs_to_build(has_atomics)});
  for (std::size_t verb = 0; verb < slots_.size(); ++verb) {
    slot(verb).request.next = &slot(verb + 1).request;
    slot(verb).request.sg_list = &slot(verb).local;
  }
}

void SendQueue::close(std::string why) noexcept {
  if (has_failed()) return;
  failure_ = std::move(why);
  pair_.reset();
}

SendQueue::Lane::~Lane() {
  if (!is_idle())
    queue_.close("another connection of this core, which shares its queue pair, has failed");
}

void SendQueue::Lane::try_atomics(RemoteAddress word) {
  const auto execute = [&](Opcode opcode, std::uint64_t& local, std::uint64_t operand = 0) {
    const Verb verb{.opcode = opcode,
                    .opens_batch = true,
                    .fenced = false,
                    .length = sizeof local,
                    .remote = word,
                    .local = mutable_bytes_of(local).data(),
                    .issuer = nullptr,
                    .operand = operand,
                    .compare = AtomicsTrial::kWritten};
    submit({&verb, 1});
    // The core's loop does not poll this queue pair yet.
    for (Duration pause = std::chrono::microseconds{5}; reap() == 0;
         pause = std::min<Duration>(2 * pause, std::chrono::milliseconds{1}))
      sleep_for(pause);
  };
  AtomicsTrial trial;
  std::uint64_t written = AtomicsTrial::kWritten;
  execute(Opcode::kWrite, written);
  execute(Opcode::kCompareAndSwap, trial.found_by_swap, AtomicsTrial::kSwapped);
  execute(Opcode::kFetchAndAdd, trial.found_by_add, AtomicsTrial::kAdded);
  execute(Opcode::kRead, trial.read);
  queue_.results_are_swapped_ = trial.results_are_swapped();
}

void SendQueue::Lane::submit(Doorbell verbs) {
  submitted_ += verbs.size();
  if (queue_.has_failed()) [[unlikely]]
    return;
  if (queue_.waiting_.empty() && verbs.size() <= queue_.room()) [[likely]]
    return queue_.send(*this, verbs);
  queue_.waiting_.push_back({this, verbs});
  queue_.send_waiting();
}

void SendQueue::send_waiting() {
  while (!waiting_.empty() && room() != 0 && !has_failed()) {
    auto& [lane, verbs] = waiting_.front();
    const std::size_t count = std::min(verbs.size(), room());
    send(*lane, verbs.first(count));
    verbs = verbs.subspan(count);
    if (verbs.empty()) waiting_.pop_front();
  }
}

void SendQueue::send(Lane& lane, Doorbell verbs) try {
  const std::uint64_t first = submitted_;
  std::size_t unsignalled = 0;
  for (const Verb& verb : verbs) {
    Slot& own = slot(submitted_);
    own.request.wr_id = ++submitted_;
    own.lane = &lane;
    describe(verb, own);
    place_local_bytes(verb, own);
    unsignalled += 1 + verb.length / kBytesLikeOneVerb;
    if (unsignalled >= kVerbsPerCompletion) {
      own.request.send_flags |= IBV_SEND_SIGNALED;
      unsignalled = 0;
    }
  }

  slot(submitted_ - 1).request.send_flags |= IBV_SEND_SIGNALED;
  const int error = pair_->builder() != nullptr ? build(first, *pair_->builder()) : post(first);
  if (error != 0) [[unlikely]]
    close("the device refused a verb: " + to_lower(describe_errno(error)));
} catch (const Error& error) {
  close(error.what());
}

int SendQueue::post(std::uint64_t first) {
  ibv_send_wr& last = slot(submitted_ - 1).request;
  ibv_send_wr* const beyond = std::exchange(last.next, nullptr);
  ibv_send_wr* refused = nullptr;
  const int error = ::ibv_post_send(&queue_pair(), &slot(first).request, &refused);
  last.next = beyond;
  return error;
}

// The provider's builders write each work request without the branches of its `post_send`.
int SendQueue::build(std::uint64_t first, ibv_qp_ex& builder) {
  ::ibv_wr_start(&builder);
  for (std::uint64_t verb = first; verb != submitted_; ++verb) {
    const auto& [request, local, result, lane] = slot(verb);
    const auto& atomic = request.wr.atomic;
    builder.wr_id = request.wr_id;
    builder.wr_flags = request.send_flags;
    if (request.opcode == IBV_WR_RDMA_READ) {
      ::ibv_wr_rdma_read(&builder, region_.key, request.wr.rdma.remote_addr);
    } else if (request.opcode == IBV_WR_RDMA_WRITE) {
      ::ibv_wr_rdma_write(&builder, region_.key, request.wr.rdma.remote_addr);
    } else if (request.opcode == IBV_WR_ATOMIC_CMP_AND_SWP) {
      ::ibv_wr_atomic_cmp_swp(&builder, region_.key, atomic.remote_addr, atomic.compare_add,
                              atomic.swap);
    } else {
      ::ibv_wr_atomic_fetch_add(&builder, region_.key, atomic.remote_addr, atomic.compare_add);
    }
    if ((request.send_flags & IBV_SEND_INLINE) != 0) {
      // NOLINTNEXTLINE(performance-no-int-to-ptr)
      ::ibv_wr_set_inline_data(&builder, reinterpret_cast<void*>(local.addr), local.length);
    } else {
      ::ibv_wr_set_sge(&builder, local.lkey, local.addr, local.length);
    }
  }
  return ::ibv_wr_complete(&builder);
}

inline void SendQueue::describe(const Verb& verb, Slot& slot) const {
  ibv_send_wr& request = slot.request;
  const std::uint64_t remote = region_.address + verb.remote.offset;
  request.send_flags = verb.fenced ? IBV_SEND_FENCE : 0;
  switch (verb.opcode) {
    case Opcode::kRead:
      request.opcode = IBV_WR_RDMA_READ;
      request.wr.rdma = {remote, region_.key};
      return;
    case Opcode::kWrite:
      request.opcode = IBV_WR_RDMA_WRITE;
      request.wr.rdma = {remote, region_.key};
      return;
    case Opcode::kCompareAndSwap:
      request.opcode = IBV_WR_ATOMIC_CMP_AND_SWP;
      request.wr.atomic = {remote, verb.compare, verb.operand, region_.key};
      return;
    case Opcode::kFetchAndAdd:
      request.opcode = IBV_WR_ATOMIC_FETCH_AND_ADD;
      request.wr.atomic = {remote, verb.operand, 0, region_.key};
      return;
    case Opcode::kSwapChain: die("a chain of swaps reached a fabric that has none");
  }
}

inline void SendQueue::place_local_bytes(const Verb& verb, Slot& slot) const {
  const bool sends = verb.opcode == Opcode::kWrite;
  // Some devices take a zero-length entry to mean 2 GiB.
  slot.request.num_sge = verb.length != 0 ? 1 : 0;
  slot.result = nullptr;
  if (verb.length > kSmallTransfer) {
    slot.local = {address_of(verb.local), verb.length, slot.lane->key_of(verb)};
  } else if (sends && verb.length <= pair_->inline_limit()) {
    slot.request.send_flags |= IBV_SEND_INLINE;
    slot.local = {address_of(verb.local), verb.length, 0};
  } else {
    slot.local = {address_of(bounce_area(slot)), verb.length, bounce_region_->lkey};
    if (sends) {
      std::memcpy(bounce_area(slot), verb.local, verb.length);
    } else {
      slot.result = verb.local;
    }
  }
}

inline std::byte* SendQueue::bounce_area(const Slot& slot) const {
  return bounce_.data() + static_cast<std::size_t>(&slot - slots_.data()) * kSmallTransfer;
}

std::uint32_t SendQueue::Lane::key_of(const Verb& verb) const {
  const std::uintptr_t start = address_of(verb.local);
  const auto above = std::ranges::upper_bound(buffers_, start, {}, start_of);
  if (above != buffers_.begin()) {
    const Owned<ibv_mr>& buffer = *std::prev(above);
    if (start + verb.length <= start_of(buffer) + buffer->length) return buffer->lkey;
  }
  fail(Errc::kMisuse,
       "a transfer of {} bytes used memory that is not registered; one past {} needs a Buffer of "
       "its own connection",
       verb.length, kSmallTransfer);
}

void SendQueue::complete(const ibv_wc& completion) noexcept {
  if (first_error_ == IBV_WC_SUCCESS) first_error_ = completion.status;
  completed_ = completion.wr_id;
}

void SendQueue::advance() {
  port_.poll();
  if (first_error_ != IBV_WC_SUCCESS) [[unlikely]]
    return close(
        fmt::format("a verb failed with \"{}\"", library().ibv_wc_status_str(first_error_)));
  if (completed_ == delivered_) {
    if (watchdog_.note_stall()) [[unlikely]]
      close(fmt::format("no verb completed in {} ms (--timeout)", timeout_.count()));
    return;
  }
  watchdog_.note_progress();
  for (; delivered_ != completed_; ++delivered_) {
    deliver_result(slot(delivered_));
    ++slot(delivered_).lane->completed_;
  }
  send_waiting();
}

std::size_t SendQueue::Lane::reap() {
  if (!is_idle() && !queue_.has_failed()) queue_.advance();
  if (completed_ == reaped_ && queue_.has_failed()) [[unlikely]] {
    fail(Errc::kConnectionLost,
         "lost the memory node at {}: {}; check that it runs and that the RDMA network is up, then "
         "connect again",
         queue_.url_, queue_.failure_);
  }
  return completed_ - std::exchange(reaped_, completed_);
}

inline void SendQueue::deliver_result(const Slot& slot) const {
  if (slot.result == nullptr) return;
  if (slot.request.opcode == IBV_WR_RDMA_READ) {
    std::memcpy(slot.result, bounce_area(slot), slot.local.length);
    return;
  }
  auto found = load<std::uint64_t>(bounce_area(slot));
  if (results_are_swapped_) found = __builtin_bswap64(found);
  std::memcpy(slot.result, &found, sizeof found);
}

void SendQueue::Lane::register_memory(MutableBytes memory) {
  buffers_.insert(std::ranges::upper_bound(buffers_, address_of(memory.data()), {}, start_of),
                  queue_.port_.domain().register_buffer(memory));
}

bool SendQueue::Lane::prepare_to_sleep() noexcept {
  if (completed_ != reaped_ || queue_.has_failed()) return false;
  if (is_idle()) return true;
  queue_.watchdog_.prepare_to_sleep();
  return queue_.completed_ == queue_.delivered_ && queue_.first_error_ == IBV_WC_SUCCESS &&
         queue_.port_.prepare_to_sleep();
}

}  // namespace pippin::rdma::verbs
