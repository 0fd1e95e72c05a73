#pragma once

#include <cstdint>

#include "rdma/connection.h"

namespace pippin::rdma {

/// A comparison and a swap that each cover only some bits of a word.
struct MaskedSwap {
  std::uint64_t compare = 0;
  std::uint64_t compare_mask = 0;
  std::uint64_t swap = 0;
  std::uint64_t swap_mask = ~std::uint64_t{0};
};

/// The verbs that one fiber sends in one round trip: queue any number, then `wait` once.
///
/// Their local memory must stay valid and untouched until then, so declare it before the batch.
/// Queueing parks only if the send queue is full. `Transport` says what is ordered.
class Batch {
 public:
  explicit Batch(Connection& connection) : connection_{connection} {}
  Batch(const Batch&) = delete;
  Batch& operator=(const Batch&) = delete;

  /// A fiber is never unwound while the NIC may touch its memory.
  ~Batch() {
    if (end_ != 0) [[unlikely]]
      abandon();
  }

  void read(RemoteAddress from, MutableBytes into) {
    queue(Opcode::kRead, from, into.data(), into.size());
    prefetch<kToRead>(from, into.size());
  }

  void write(RemoteAddress to, Bytes from) {
    queue(Opcode::kWrite, to, const_cast<std::byte*>(from.data()), from.size());
    prefetch<kToWrite>(to, from.size());
  }

  /// Each atomic works on an aligned word, and leaves what the word held before in `found`.
  void compare_and_swap(RemoteAddress word, std::uint64_t expected, std::uint64_t desired,
                        std::uint64_t& found) {
    queue_atomic(Opcode::kCompareAndSwap, word, desired, found).compare = expected;
  }

  void fetch_and_add(RemoteAddress word, std::uint64_t addend, std::uint64_t& found) {
    queue_atomic(Opcode::kFetchAndAdd, word, addend, found);
  }

  /// Where the fabric lacks it, this is a loop of plain CAS, which waits for the batch so far.
  void masked_swap(RemoteAddress word, const MaskedSwap& swap, std::uint64_t& found);

  /// Makes the next verb wait for the READs and atomics before it, at about a round trip's cost.
  void fence() { fence_next_ = true; }

  /// Parks until every verb has completed; the batch can then be used again. Throws
  /// `Errc::kConnectionLost`, and each verb then may or may not have taken effect.
  void wait() {
    if (!park_until_complete()) [[unlikely]]
      throw_failure();
  }

 private:
  static constexpr int kToRead = 0;
  static constexpr int kToWrite = 1;

  Verb& queue(Opcode opcode, RemoteAddress remote, std::byte* local, std::size_t length) {
    Connection& shared = connection_;
    const std::uint64_t region_size = shared.membership_.region_size;
    if (remote.offset > region_size || length > region_size - remote.offset ||
        length > BufferPool::kLargestBuffer) [[unlikely]] {
      reject(remote, length);
    }
    if (shared.queued_ >= shared.room_until_) [[unlikely]]
      shared.wait_for_room();
    Verb& verb = shared.ring_[shared.queued_ & shared.mask_];
    end_ = ++shared.queued_;
    ++shared.counters_.verbs[static_cast<std::size_t>(opcode)];
    verb.opcode = opcode;
    verb.fenced = std::exchange(fence_next_, false);
    verb.length = static_cast<std::uint32_t>(length);
    verb.remote = remote;
    verb.local = local;
    verb.waiter = nullptr;
    return verb;
  }

  Verb& queue_atomic(Opcode opcode, RemoteAddress word, std::uint64_t operand,
                     std::uint64_t& found) {
    if (word.offset % sizeof found != 0) [[unlikely]]
      reject(word, sizeof found);
    Verb& verb = queue(opcode, word, mutable_bytes_of(found).data(), sizeof found);
    verb.operand = operand;
    prefetch<kToWrite>(word, 1);
    return verb;
  }

  /// Done here rather than at the doorbell, so that the misses overlap with other fibers' work.
  template <int kPurpose>
  void prefetch(RemoteAddress remote, std::size_t length) const {
    constexpr std::size_t kMost = 2 * kKiB;  // Past this the hardware has seen the pattern.
    const std::byte* const region = connection_.traits_.prefetchable;
    if (region == nullptr) return;
    const std::uint64_t end = remote.offset + std::min(length, kMost);
    for (std::uint64_t line = round_down(remote.offset, kCacheLine); line < end;
         line += kCacheLine) {
      __builtin_prefetch(region + line, kPurpose);
    }
  }

  /// Returns false if the connection failed first.
  bool park_until_complete() {
    Connection& shared = connection_;
    const std::uint64_t end = std::exchange(end_, 0);
    while (shared.completed_ < end) {
      if (shared.has_failed()) [[unlikely]]
        return false;
      shared.ring_[(end - 1) & shared.mask_].waiter = &shared.scheduler_.current();
      if (shared.queued_ - shared.submitted_ >= shared.doorbell_batch_) {
        shared.scheduler_.end_turn();
      }
      shared.scheduler_.park();
    }
    return true;
  }

  void abandon() noexcept;
  [[noreturn]] void throw_failure() const;
  [[noreturn]] void reject(RemoteAddress remote, std::size_t length) const;

  Connection& connection_;
  std::uint64_t end_ = 0;  // One past the number of its last verb; 0 if it has none in flight.
  bool fence_next_ = false;
};

// One verb and its round trip.

void read(Connection& connection, RemoteAddress from, MutableBytes into);
std::uint64_t read_word(Connection& connection, RemoteAddress word);
std::uint64_t compare_and_swap(Connection& connection, RemoteAddress word, std::uint64_t expected,
                               std::uint64_t desired);
std::uint64_t fetch_and_add(Connection& connection, RemoteAddress word, std::uint64_t addend);

}  // namespace pippin::rdma
