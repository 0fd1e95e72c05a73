#pragma once

#include <algorithm>
#include <cstdint>

#include "base/bytes.h"

// Transfers race with other clients' by design, as a NIC's do, so TSan is disabled for them.
#define PIPPIN_RACY [[gnu::no_sanitize_thread]]

/// Copies between local memory and a memory node's region that this process has mapped.
namespace pippin::rdma::cpu {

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

/// The fast path for a transfer of two to eight aligned 16-byte pairs, such as a bucket or a small
/// record. It copies four pieces that overlap as needed, so it does not branch on the length.
/// Returns false for any other transfer.
template <Direction kDirection>
PIPPIN_RACY inline bool try_short_transfer(std::byte* remote, std::byte* local,
                                           std::size_t length) {
  constexpr std::size_t kPiece = 2 * sizeof(Pair);
  const std::size_t last = length - kPiece;
  if (last > 3 * kPiece ||
      (reinterpret_cast<std::uintptr_t>(remote) | length) % sizeof(Pair) != 0) {
    return false;
  }
#pragma GCC unroll 4
  for (const std::size_t at :
       {std::size_t{0}, std::min(kPiece, last), std::min(2 * kPiece, last), last}) {
    move<Pair, kDirection>(remote + at, local + at);
    move<Pair, kDirection>(remote + at + sizeof(Pair), local + at + sizeof(Pair));
  }
  return true;
}

/// A READ.
PIPPIN_RACY inline void read(const std::byte* remote, MutableBytes into) {
  auto* const from = const_cast<std::byte*>(remote);
  if (!try_short_transfer<Direction::kFromRegion>(from, into.data(), into.size())) [[unlikely]]
    transfer<Direction::kFromRegion>(from, into.data(), into.size());
  __atomic_thread_fence(__ATOMIC_ACQUIRE);
}

/// A WRITE.
PIPPIN_RACY inline void write(std::byte* remote, Bytes from) {
  __atomic_thread_fence(__ATOMIC_RELEASE);
  auto* const local = const_cast<std::byte*>(from.data());
  if (!try_short_transfer<Direction::kToRegion>(remote, local, from.size())) [[unlikely]]
    transfer<Direction::kToRegion>(remote, local, from.size());
}

}  // namespace pippin::rdma::cpu
