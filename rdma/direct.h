#pragma once

#include <atomic>

#include "rdma/batch.h"
#include "rdma/transfer.h"

// The verbs of an operation's fast path. Each does the same on every fabric. Where the region is
// mapped, the fiber executes them itself, which costs a fraction of queueing them.

namespace pippin::rdma {

/// A batch of READs whose results are views. On a mapped connection a READ is only a prefetch, and
/// its view points into the region. Other clients may then change what a view shows at any time,
/// and it turns to zeros if the client is fenced.
class BorrowedReads {
 public:
  explicit BorrowedReads(Connection& connection) : connection_{connection}, batch_{connection} {}

  /// Returns where the bytes will be after `wait`. That is `spare`, unless the region is mapped.
  [[gnu::always_inline]] const std::byte* read(RemoteAddress from, MutableBytes spare) {
    if (connection_.is_mapped()) return read_in_place(connection_, from, spare.size());
    batch_.read(from, spare);
    return spare.data();
  }

  /// As `Batch::wait`. Other fibers run while the prefetches are under way, unless `hurries`.
  [[gnu::always_inline]] void wait(bool hurries = false) {
    if (!connection_.is_mapped()) return batch_.wait();
    hurries ? connection_.scheduler().prefetches().issue() : connection_.scheduler().overlap();
    connection_.check_access();
  }

  /// Copies a view to the `spare` of its READ, unless it is there already.
  [[gnu::always_inline]] void keep(const std::byte* view, MutableBytes spare) {
    if (view == spare.data()) return;
    cpu::read(view, spare);
    connection_.check_access();
  }

  /// `read` for a mapped connection.
  [[gnu::always_inline]] static const std::byte* read_in_place(Connection& connection,
                                                               RemoteAddress from,
                                                               std::size_t length) {
    const std::byte* const first = connection.target_of(Opcode::kRead, from, length);
    connection.scheduler().prefetches().add(first, length);
    return first;
  }

 private:
  Connection& connection_;
  Batch batch_;
};

/// One READ of `BorrowedReads`, and its wait, on a mapped connection.
[[gnu::always_inline]] inline const std::byte* borrow(Connection& connection, RemoteAddress from,
                                                      std::size_t length) {
  const std::byte* const view = connection.target_of(Opcode::kRead, from, length);
  connection.scheduler().overlap(view, length);
  connection.check_access();
  return view;
}

/// An aligned word of a view, read exactly once.
inline std::uint64_t word_in_view(const std::byte* word) {
  return __atomic_load_n(reinterpret_cast<const std::uint64_t*>(word), __ATOMIC_ACQUIRE);
}

/// WRITEs `bytes`, which may be empty, and then makes the swap. Returns the word that the swap
/// found. Parks unless the region is mapped, and throws as `Batch::wait` does.
[[gnu::always_inline]] inline std::uint64_t write_and_swap(Connection& connection, RemoteAddress to,
                                                           Bytes bytes, const Swap& swap) {
  std::uint64_t found = swap.expected;
  if (connection.is_mapped()) {
    connection.check_access();
    if (!bytes.empty()) cpu::write(connection.target_of(Opcode::kWrite, to, bytes.size()), bytes);
    std::byte* const word = connection.target_of(Opcode::kCompareAndSwap, swap.word, sizeof found);
    std::atomic_ref{*reinterpret_cast<std::uint64_t*>(word)}.compare_exchange_strong(found,
                                                                                     swap.desired);
    connection.check_access();
    return found;
  }
  Batch batch{connection};
  if (!bytes.empty()) batch.write(to, bytes);
  batch.compare_and_swap(swap.word, swap.expected, swap.desired, found);
  batch.wait();
  return found;
}

}  // namespace pippin::rdma
