#include "rdma/shm/execute.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "rdma/transfer.h"

namespace pippin::rdma::shm {
namespace {

std::uint64_t apply_atomic(const Verb& verb, std::byte* remote) {
  const std::atomic_ref word{*reinterpret_cast<std::uint64_t*>(remote)};
  if (verb.opcode == Opcode::kFetchAndAdd) return word.fetch_add(verb.operand);

  std::uint64_t found = verb.compare;
  word.compare_exchange_strong(found, verb.operand);
  return found;
}

/// Returns how many of the swaps succeeded.
std::uint64_t apply_chain(std::byte* region, Bytes chain) {
  std::uint64_t done = 0;
  for (; !chain.empty(); chain = chain.subspan(sizeof(Swap)), ++done) {
    auto [address, expected, desired] = load<Swap>(chain.data());
    const std::atomic_ref word{*reinterpret_cast<std::uint64_t*>(region + address.offset)};
    if (expected == desired ? word.load() != expected
                            : !word.compare_exchange_strong(expected, desired))
      break;
  }
  return done;
}

/// Prefetches each verb's first and last cache line, and passes the lines between to
/// `on_inner_line`. This is one tight loop for the whole doorbell: a prefetch that misses the TLB
/// stalls the instructions behind it, so such misses overlap only with each other, not with the
/// fibers' work.
template <class Visit>
void prefetch_ends(const std::byte* region, Doorbell verbs, Visit on_inner_line) {
  constexpr std::size_t kMost = 2 * kKiB;  // Past this, the hardware prefetcher takes over.
  for (const Verb& verb : verbs) {
    const std::byte* const first = region + verb.remote.offset;
    const std::size_t length = verb.length;
    prefetch(first);
    prefetch(first + length - 1);
    if (length <= 2 * kCacheLine) [[likely]]
      continue;
    for (std::size_t at = kCacheLine; at < std::min(length, kMost); at += kCacheLine) {
      on_inner_line(first + at);
    }
  }
}

PIPPIN_RACY void carry_out(std::byte* region, Doorbell verbs) {
  // A CPU may let a load overtake an earlier store, but a READ must not overtake a WRITE, so a
  // fence goes between them. On x86 that is the only reordering, and an atomic acts as the fence.
#ifdef __x86_64__
  constexpr bool kAtomicsFence = true;
#else
  constexpr bool kAtomicsFence = false;
#endif
  bool stores_pending = false;
  for (const Verb& verb : verbs) {
    std::byte* const remote = region + verb.remote.offset;
    if (verb.opcode == Opcode::kRead) [[likely]] {
      if (stores_pending) [[unlikely]] {
        __atomic_thread_fence(__ATOMIC_SEQ_CST);
        stores_pending = false;
      }
      cpu::read(remote, {verb.local, verb.length});
    } else if (verb.opcode == Opcode::kWrite) {
      cpu::write(remote, {verb.local, verb.length});
      stores_pending = true;
    } else {
      const bool is_chain = verb.opcode == Opcode::kSwapChain;  // It may have no atomic.
      if ((!kAtomicsFence || is_chain) && stores_pending) __atomic_thread_fence(__ATOMIC_SEQ_CST);
      const std::uint64_t found =
          is_chain ? apply_chain(region, verb.chain()) : apply_atomic(verb, remote);
      std::memcpy(verb.local, &found, sizeof found);
      stores_pending = !kAtomicsFence;
    }
  }
  if (stores_pending) __atomic_thread_fence(__ATOMIC_SEQ_CST);
}

}  // namespace

void execute(std::byte* region, Doorbell verbs) {
  prefetch_ends(region, verbs, [](const std::byte* line) { prefetch(line); });
  carry_out(region, verbs);
}

bool SteppedDoorbell::begin(Doorbell verbs) {
  constexpr std::size_t kLinesWorthADelay = 48;
  std::size_t count = 0;
  prefetch_ends(region_, verbs, [&](const std::byte* line) {
    if (count != lines_.size()) lines_[count++] = line;
  });
  verbs_ = verbs;
  lines_fetched_ = 0;
  line_count_ = count;
  return count >= kLinesWorthADelay;
}

bool SteppedDoorbell::prefetch_more() {
  constexpr std::size_t kLinesPerStep = 10;  // A 1 KB record is prefetched over two parks.
  prefetch_up_to(std::min(lines_fetched_ + kLinesPerStep, line_count_));
  return lines_fetched_ != line_count_;
}

std::size_t SteppedDoorbell::finish() {
  prefetch_up_to(line_count_);
  carry_out(region_, verbs_);
  return std::exchange(verbs_, {}).size();
}

void SteppedDoorbell::prefetch_up_to(std::size_t end) {
  for (std::size_t line = std::exchange(lines_fetched_, end); line < end; ++line) {
    prefetch(lines_[line]);
  }
}

}  // namespace pippin::rdma::shm
