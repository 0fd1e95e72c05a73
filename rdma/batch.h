#pragma once

#include <cstdint>

#include "rdma/connection.h"

namespace pippin::rdma {

/// The verbs that one fiber sends in one round trip: queue any number, then `wait` once.
///
/// The verbs' local memory must stay valid and untouched until `wait` returns, so declare it before
/// the batch. Queueing parks only if the send queue is full. `Transport` says what is ordered.
class Batch {
 public:
  /// A batch's state between calls, so that it can be handed from one `Batch` object to another.
  struct State {
    bool pending = false;
    bool fence_next = false;
  };

  explicit Batch(Connection& connection) : connection_{connection} {}

  /// Resumes a batch from the state that `release` returned.
  Batch(Connection& connection, State state)
      : connection_{connection}, pending_{state.pending}, fence_next_{state.fence_next} {}
  State release() { return {std::exchange(pending_, false), fence_next_}; }

  Batch(const Batch&) = delete;
  Batch& operator=(const Batch&) = delete;

  /// Parks until pending verbs complete, so that a fiber's stack is never unwound while the NIC may
  /// still touch it.
  [[gnu::always_inline]] ~Batch() {
    if (pending_) [[unlikely]]
      connection_.abandon_queued();
  }

  [[gnu::always_inline]] void read(RemoteAddress from, MutableBytes into) {
    queue(Opcode::kRead, from, into.data(), into.size());
  }

  [[gnu::always_inline]] void write(RemoteAddress to, Bytes from) {
    queue(Opcode::kWrite, to, const_cast<std::byte*>(from.data()), from.size());
  }

  /// Each atomic works on an aligned word, and leaves the word's previous value in `found`.
  [[gnu::always_inline]] void compare_and_swap(RemoteAddress word, std::uint64_t expected,
                                               std::uint64_t desired, std::uint64_t& found) {
    queue_atomic(Opcode::kCompareAndSwap, word, desired, found).compare = expected;
  }

  void fetch_and_add(RemoteAddress word, std::uint64_t addend, std::uint64_t& found) {
    queue_atomic(Opcode::kFetchAndAdd, word, addend, found);
  }

  /// Makes the swaps take effect in order, behind the WRITEs queued so far, up to the first that
  /// finds another word than it expects. Returns how many succeeded. Waits, as `wait` does.
  ///
  /// That takes one round trip on a fabric that keeps order. On any other, each swap that changes
  /// its word takes one, and so does each run of comparisons, which are then made in any order.
  std::size_t swap_in_order(std::span<const Swap> swaps);

  /// Makes the next verb wait for the READs and atomics before it, at about a round trip's cost.
  void fence() { fence_next_ = true; }

  /// As `wait`, and every client then sees the batch's WRITEs. A WRITE that has completed may not
  /// have reached memory yet; a READ behind it proves that it has.
  void wait_until_visible();

  /// On a local fabric, executes the queued verbs at once, so that `wait` need not park. Use it for
  /// a batch that gains nothing by sharing a doorbell: a large batch, or one that hits the CPU
  /// cache.
  void hurry() {
    if (connection_.traits().is_local) connection_.complete_at_once();
  }

  /// Parks until every verb has completed; the batch can then be used again. Throws
  /// `Errc::kConnectionLost`, and each verb then may or may not have taken effect.
  [[gnu::always_inline]] void wait() {
    if (std::exchange(pending_, false) && !connection_.await_queued()) [[unlikely]] {
      connection_.throw_failure();
    }
  }

 private:
  // Everything is inlined, so that the compiler can keep a batch's fields in registers.

  [[gnu::always_inline]] Verb& queue(Opcode opcode, RemoteAddress remote, std::byte* local,
                                     std::size_t length) {
    Verb& verb = connection_.queue(opcode, remote, local, length);
    verb.fenced = std::exchange(fence_next_, false);
    verb.opens_batch = !std::exchange(pending_, true);
    return verb;
  }

  [[gnu::always_inline]] Verb& queue_atomic(Opcode opcode, RemoteAddress word,
                                            std::uint64_t operand, std::uint64_t& found) {
    if (word.offset % sizeof found != 0) [[unlikely]]
      connection_.reject(word, sizeof found);
    Verb& verb = queue(opcode, word, mutable_bytes_of(found).data(), sizeof found);
    verb.operand = operand;
    return verb;
  }

  Connection& connection_;
  bool pending_ = false;
  bool fence_next_ = false;
};

// Each of these sends one verb and parks for its round trip.

void read(Connection& connection, RemoteAddress from, MutableBytes into);
std::uint64_t read_word(Connection& connection, RemoteAddress word);
std::uint64_t compare_and_swap(Connection& connection, RemoteAddress word, std::uint64_t expected,
                               std::uint64_t desired);
std::uint64_t fetch_and_add(Connection& connection, RemoteAddress word, std::uint64_t addend);

}  // namespace pippin::rdma
