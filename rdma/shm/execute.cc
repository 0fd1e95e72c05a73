#include "rdma/shm/execute.h"

#include <algorithm>
#include <atomic>
#include <utility>

// Transfers race with other clients' by design, as a NIC's do, so TSan is disabled for them.
#define PIPPIN_RACY [[gnu::no_sanitize_thread]]

namespace pippin::rdma::shm {
namespace {

using Word [[gnu::may_alias]] = std::uint64_t;
using Pair [[gnu::vector_size(16), gnu::may_alias]] = std::uint64_t;

enum class Direction { kFromRegion, kToRegion };

/// One access to the region, which the compiler may neither split nor repeat.
template <class Unit, Direction kDirection>
PIPPIN_RACY inline void move(std::byte* remote, std::byte* local) {
  auto* const shared = reinterpret_cast<volatile Unit*>(remote);
  Unit unit;
  if constexpr (kDirection == Direction::kFromRegion) {
    unit = *shared;
    __builtin_memcpy(local, &unit, sizeof unit);
  } else {
    __builtin_memcpy(&unit, local, sizeof unit);
    *shared = unit;
  }
}

/// Copies without tearing aligned words. `memcpy` cannot be used: it may assemble one word from two
/// overlapping reads.
template <Direction kDirection>
PIPPIN_RACY inline void transfer(std::byte* remote, std::byte* local, std::size_t length) {
  std::size_t done = 0;
  while (done != length) {
    const auto address = reinterpret_cast<std::uintptr_t>(remote + done);
    if (address % sizeof(Pair) == 0 && length - done >= sizeof(Pair)) [[likely]] {
      for (; length - done >= 4 * sizeof(Pair); done += 4 * sizeof(Pair)) {
#pragma GCC unroll 4
        for (std::size_t at = 0; at != 4 * sizeof(Pair); at += sizeof(Pair)) {
          move<Pair, kDirection>(remote + done + at, local + done + at);
        }
      }
      for (; length - done >= sizeof(Pair); done += sizeof(Pair)) {
        move<Pair, kDirection>(remote + done, local + done);
      }
    } else if (address % sizeof(Word) == 0 && length - done >= sizeof(Word)) {
      move<Word, kDirection>(remote + done, local + done);
      done += sizeof(Word);
    } else {
      move<unsigned char, kDirection>(remote + done, local + done);
      ++done;
    }
  }
}

/// The fast path for a READ of two to eight aligned 16-byte pairs, such as a bucket or a small
/// record. It copies four pieces that overlap as needed, so it does not branch on the length.
/// Returns false for any other READ.
PIPPIN_RACY inline bool try_short_read(std::byte* remote, std::byte* local, std::size_t length) {
  constexpr std::size_t kPiece = 2 * sizeof(Pair);
  const std::size_t last = length - kPiece;
  if (last > 3 * kPiece ||
      (reinterpret_cast<std::uintptr_t>(remote) | length) % sizeof(Pair) != 0) {
    return false;
  }
#pragma GCC unroll 4
  for (const std::size_t at :
       {std::size_t{0}, std::min(kPiece, last), std::min(2 * kPiece, last), last}) {
    move<Pair, Direction::kFromRegion>(remote + at, local + at);
    move<Pair, Direction::kFromRegion>(remote + at + sizeof(Pair), local + at + sizeof(Pair));
  }
  return true;
}

std::uint64_t apply_atomic(const Verb& verb, std::byte* remote) {
  const std::atomic_ref word{*reinterpret_cast<std::uint64_t*>(remote)};
  if (verb.opcode == Opcode::kFetchAndAdd) return word.fetch_add(verb.operand);

  std::uint64_t found = verb.compare;
  if (verb.opcode == Opcode::kCompareAndSwap) {
    word.compare_exchange_strong(found, verb.operand);
    return found;
  }
  const std::uint64_t new_bits = verb.operand & verb.swap_mask;
  while (!word.compare_exchange_strong(found, (found & ~verb.swap_mask) | new_bits) &&
         ((found ^ verb.compare) & verb.compare_mask) == 0) {
  }
  return found;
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
      if (!try_short_read(remote, verb.local, verb.length)) [[unlikely]] {
        transfer<Direction::kFromRegion>(remote, verb.local, verb.length);
      }
      __atomic_thread_fence(__ATOMIC_ACQUIRE);
    } else if (verb.opcode == Opcode::kWrite) {
      __atomic_thread_fence(__ATOMIC_RELEASE);
      transfer<Direction::kToRegion>(remote, verb.local, verb.length);
      stores_pending = true;
    } else {
      if (!kAtomicsFence && stores_pending) __atomic_thread_fence(__ATOMIC_SEQ_CST);
      const std::uint64_t found = apply_atomic(verb, remote);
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
