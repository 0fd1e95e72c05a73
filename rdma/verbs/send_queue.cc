#include "rdma/verbs/send_queue.h"

#include <algorithm>
#include <bit>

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

}  // namespace

SendQueue::SendQueue(runtime::Core& core, const Domain& domain, const RemoteRegion& region,
                     const Options& options, std::string url)
    : slots_(std::bit_ceil(depth_of(options))),
      mask_{slots_.size() - 1},
      region_{region},
      core_{core},
      domain_{domain},
      url_{std::move(url)},
      timeout_{options.timeout},
      watchdog_{core, options.timeout},
      bounce_{Mapping::of_small_pages(round_up(slots_.size() * kSmallTransfer, page_size()))},
      bounce_region_{domain.register_memory(bounce_.bytes(), IBV_ACCESS_LOCAL_WRITE)},
      completions_{core, domain.device(), depth_of(options)},
      queue_pair_{domain.make_queue_pair(IBV_QPT_RC, completions_.handle(), depth_of(options), 1)} {
  for (std::size_t verb = 0; verb < slots_.size(); ++verb) {
    slot(verb).request.next = &slot(verb + 1).request;
    slot(verb).request.sg_list = &slot(verb).local;
  }
}

void SendQueue::try_atomics(RemoteAddress word) {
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
    while (reap() == 0) completions_.wait(sched::after(core_.now(), timeout_));
  };
  AtomicsTrial trial;
  std::uint64_t written = AtomicsTrial::kWritten;
  execute(Opcode::kWrite, written);
  execute(Opcode::kCompareAndSwap, trial.found_by_swap, AtomicsTrial::kSwapped);
  execute(Opcode::kFetchAndAdd, trial.found_by_add, AtomicsTrial::kAdded);
  execute(Opcode::kRead, trial.read);
  results_are_swapped_ = trial.results_are_swapped();
}

void SendQueue::submit(Doorbell verbs) {
  ibv_send_wr& first = slot(submitted_).request;
  std::size_t unsignalled = 0;
  for (const Verb& verb : verbs) {
    Slot& own = slot(submitted_);
    own.request.wr_id = ++submitted_;
    describe(verb, own);
    place_local_bytes(verb, own);
    unsignalled += 1 + verb.length / kBytesLikeOneVerb;
    if (unsignalled >= kVerbsPerCompletion) {
      own.request.send_flags |= IBV_SEND_SIGNALED;
      unsignalled = 0;
    }
  }

  ibv_send_wr& last = slot(submitted_ - 1).request;
  last.send_flags |= IBV_SEND_SIGNALED;
  ibv_send_wr* const beyond = std::exchange(last.next, nullptr);
  ibv_send_wr* refused = nullptr;
  const int error = ::ibv_post_send(&queue_pair(), &first, &refused);
  last.next = beyond;
  if (error != 0) [[unlikely]]
    lose("the device refused a verb: " + to_lower(describe_errno(error)));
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
    slot.local = {address_of(verb.local), verb.length, key_of(verb)};
  } else if (sends && verb.length <= queue_pair_.inline_limit) {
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

std::uint32_t SendQueue::key_of(const Verb& verb) const {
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

std::size_t SendQueue::reap() {
  if (reaped_ == submitted_) return 0;
  const std::span<const ibv_wc> completions = completions_.poll();
  if (completions.empty()) {
    if (watchdog_.note_stall()) [[unlikely]]
      lose(fmt::format("no verb completed in {} ms (--timeout)", timeout_.count()));
    return 0;
  }
  watchdog_.note_progress();
  for (const ibv_wc& completion : completions) {
    if (completion.status != IBV_WC_SUCCESS) [[unlikely]]
      lose(
          fmt::format("a verb failed with \"{}\"", library().ibv_wc_status_str(completion.status)));
  }
  const std::uint64_t first = std::exchange(reaped_, completions.back().wr_id);
  for (std::uint64_t verb = first; verb != reaped_; ++verb) deliver_result(slot(verb));
  return reaped_ - first;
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

void SendQueue::register_memory(MutableBytes memory) {
  buffers_.insert(std::ranges::upper_bound(buffers_, address_of(memory.data()), {}, start_of),
                  domain_.register_memory(memory, IBV_ACCESS_LOCAL_WRITE));
}

bool SendQueue::prepare_to_sleep() noexcept {
  if (reaped_ == submitted_) return true;
  watchdog_.prepare_to_sleep();
  return completions_.prepare_to_sleep();
}

void SendQueue::lose(std::string_view why) const {
  fail(Errc::kConnectionLost,
       "lost the memory node at {}: {}; check that it runs and that the RDMA network is up, then "
       "connect again",
       url_, why);
}

}  // namespace pippin::rdma::verbs
