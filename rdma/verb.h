#pragma once

#include <cstddef>
#include <cstdint>

#include <pippin/rdma/address.h>

#include "base/bytes.h"

namespace pippin::rdma {

/// Identifies one core as a client of a memory node. Indexes are small and reused; the incarnation
/// tells successive holders of an index apart, and is never 0.
struct ClientId {
  std::uint16_t index = 0;
  std::uint16_t incarnation = 0;

  bool operator==(const ClientId&) const = default;
};

/// A READ or WRITE up to this size may use any local memory. A longer one must use a `Buffer`.
inline constexpr std::size_t kSmallTransfer = 256;

enum class Opcode : std::uint8_t {
  kRead,
  kWrite,
  kCompareAndSwap,
  kFetchAndAdd,
  kSwapChain,  ///< See `Batch::swap_in_order`. Its result is the number of swaps that succeeded.
};
inline constexpr std::size_t kOpcodes = 5;

/// A compare-and-swap of an aligned word. If `desired` equals `expected`, it only compares.
struct Swap {
  RemoteAddress word;
  std::uint64_t expected = 0;
  std::uint64_t desired = 0;
};

/// An entry of a send queue. Its addresses have been checked against the region.
struct alignas(kCacheLine) Verb {
  bool is_atomic() const { return opcode != Opcode::kRead && opcode != Opcode::kWrite; }

  /// The `Swap`s of a `kSwapChain`, which may be unaligned.
  Bytes chain() const { return {reinterpret_cast<const std::byte*>(operand), compare}; }
  void set_chain(Bytes swaps) {
    operand = reinterpret_cast<std::uintptr_t>(swaps.data());
    compare = swaps.size();
  }

  Opcode opcode;
  bool opens_batch;  ///< If false, the verb is ordered behind the earlier verbs of its `issuer`.
  bool fenced;  ///< It may start only when its batch's earlier READs and atomics have completed.
  std::uint32_t length;
  RemoteAddress remote;
  std::byte* local;  ///< What is read into or written from; for an atomic, its 8-byte result.
  const void* issuer;

  std::uint64_t operand;  ///< What is swapped in, or added.
  std::uint64_t compare;
};

/// The verbs of one doorbell. They stay in place and unchanged until they are reaped.
using Doorbell = std::span<const Verb>;

}  // namespace pippin::rdma
