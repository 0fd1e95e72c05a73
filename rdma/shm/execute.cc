#include "rdma/shm/execute.h"

#include <atomic>
#include <utility>

// Transfers race with other clients' by design, as a NIC's do, so TSan is told to look away.
#define PIPPIN_RACY [[gnu::no_sanitize("thread")]]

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

/// `memcpy` will not do: it may assemble one word from two overlapping reads.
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

}  // namespace

PIPPIN_RACY void execute(std::byte* region, Doorbell verbs) {
  // A processor lets a load pass an earlier store. On x86 that is all, and an atomic prevents it.
#ifdef __x86_64__
  constexpr bool kAtomicsFence = true;
#else
  constexpr bool kAtomicsFence = false;
#endif
  bool stores_pending = false;
  for (std::size_t i = 0; i < verbs.size(); ++i) {
    const Verb& verb = verbs[i];
    std::byte* const remote = region + verb.remote.offset;
    if (verb.opcode == Opcode::kRead) [[likely]] {
      if (std::exchange(stores_pending, false)) __atomic_thread_fence(__ATOMIC_SEQ_CST);
      transfer<Direction::kFromRegion>(remote, verb.local, verb.length);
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

}  // namespace pippin::rdma::shm
