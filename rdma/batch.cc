#include "rdma/batch.h"

namespace pippin::rdma {

unsigned Batch::masked_swap(RemoteAddress word, const MaskedSwap& swap, std::uint64_t& found) {
  if (connection_.traits().native_masked_swap) {
    Verb& verb = queue_atomic(Opcode::kMaskedSwap, word, swap.swap, found);
    verb.compare = swap.compare;
    verb.compare_mask = swap.compare_mask;
    verb.swap_mask = swap.swap_mask;
    return 0;
  }
  // The first guess is that the bits outside the comparison are as `compare` has them.
  std::uint64_t guess = swap.compare;
  for (unsigned failures = 0;; ++failures, guess = found) {
    compare_and_swap(word, guess, (guess & ~swap.swap_mask) | (swap.swap & swap.swap_mask), found);
    wait();
    if (found == guess || ((found ^ swap.compare) & swap.compare_mask) != 0) return failures;
  }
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
