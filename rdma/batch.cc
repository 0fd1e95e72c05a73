#include "rdma/batch.h"

namespace pippin::rdma {

std::size_t Batch::swap_in_order(std::span<const Swap> swaps) {
  std::array<std::uint64_t, 64> found;  // NOLINT(*-init)
  if (connection_.traits().keeps_order) {
    for (const Swap& swap : swaps) connection_.check_transfer(swap.word, sizeof swap.desired);
    queue_atomic(Opcode::kSwapChain, {}, 0, found[0]).set_chain(std::as_bytes(swaps));
    hurry();
    wait();
    return found[0];
  }
  const auto only_compares = [](const Swap& swap) { return swap.expected == swap.desired; };
  for (std::size_t done = 0; done != swaps.size();) {
    const std::span<const Swap> rest = swaps.subspan(done);
    std::size_t count = 0;
    for (; count < std::min(rest.size(), found.size()) && only_compares(rest[count]); ++count)
      read(rest[count].word, mutable_bytes_of(found[count]));
    if (count == 0)
      compare_and_swap(rest[0].word, rest[0].expected, rest[0].desired, found[count++]);
    wait();
    for (std::size_t i = 0; i < count; ++i, ++done) {
      if (found[i] != rest[i].expected) return done;
    }
  }
  wait();
  return swaps.size();
}

void Batch::wait_until_visible() {
  std::uint64_t proof = 0;
  read({}, mutable_bytes_of(proof));
  wait();
}

void read(Connection& connection, RemoteAddress from, MutableBytes into) {
  Batch batch{connection};
  batch.read(from, into);
  batch.wait();
}

std::uint64_t read_word(Connection& connection, RemoteAddress word) {
  std::uint64_t value = 0;
  read(connection, word, mutable_bytes_of(value));
  return value;
}

std::uint64_t compare_and_swap(Connection& connection, RemoteAddress word, std::uint64_t expected,
                               std::uint64_t desired) {
  std::uint64_t found = 0;
  Batch batch{connection};
  batch.compare_and_swap(word, expected, desired, found);
  batch.wait();
  return found;
}

std::uint64_t fetch_and_add(Connection& connection, RemoteAddress word, std::uint64_t addend) {
  std::uint64_t found = 0;
  Batch batch{connection};
  batch.fetch_and_add(word, addend, found);
  batch.wait();
  return found;
}

}  // namespace pippin::rdma
