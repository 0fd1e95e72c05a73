#include "rdma/verbs/device/terms.h"

#include <algorithm>

#include "base/fail.h"

namespace pippin::rdma::verbs {

void require_verbs(const Terms& terms, bool needs_atomics, std::string_view whose) {
  if (terms.reads != 0 && (terms.atomics != 0 || !needs_atomics)) return;
  fail(Errc::kUnavailable,
       "the RDMA device of {} has no {}; use tcp:// instead, or choose another with --device (see "
       "pippin doctor)",
       whose, terms.reads == 0 ? "READs" : "atomic operations");
}

Terms agree(const Terms& client, const Terms& node, bool needs_atomics) {
  require_verbs(client, needs_atomics, "this host");
  require_verbs(node, needs_atomics, "the memory node");
  return {.mtu = std::min(client.mtu, node.mtu),
          .reads = std::min(client.reads, node.reads),
          .atomics = static_cast<std::uint8_t>(needs_atomics)};
}

std::uint8_t encode_retry_timeout(std::chrono::nanoseconds timeout) {
  constexpr std::chrono::nanoseconds kUnit{4096};  // Code n stands for 2^n of these.
  constexpr std::uint8_t kLongest = 31;
  std::uint8_t code = 1;  // 0 would mean no time-out.
  while (code < kLongest && kUnit * (std::int64_t{1} << code) < timeout) ++code;
  return code;
}

bool AtomicsTrial::results_are_swapped() const {
  if (read == kSwapped + kAdded) {
    if (found_by_swap == kWritten && found_by_add == kSwapped) return false;
    if (found_by_swap == __builtin_bswap64(kWritten) &&
        found_by_add == __builtin_bswap64(kSwapped)) {
      return true;
    }
  }
  // An adder in the other byte order adds to the word's first byte.
  const std::uint64_t swapped_sum = __builtin_bswap64(__builtin_bswap64(kSwapped) + kAdded);
  if (found_by_swap == kWritten && found_by_add == kSwapped && read != swapped_sum) {
    fail(Errc::kUnavailable,
         "this host's RDMA device adds a wrong amount in a fetch-and-add, as Broadcom's do with "
         "rdma-core before 47; upgrade rdma-core, or use tcp:// instead");
  }
  fail(Errc::kUnavailable,
       "the RDMA devices' atomics do not work on little-endian words (a trial found {:#x}, {:#x} "
       "and {:#x}); set the memory node's device to host byte order, or choose another with "
       "--device",
       found_by_swap, found_by_add, read);
}

}  // namespace pippin::rdma::verbs
