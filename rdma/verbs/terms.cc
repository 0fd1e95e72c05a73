#include "rdma/verbs/terms.h"

#include <algorithm>

#include "base/fail.h"

namespace pippin::rdma::verbs {

void require_atomics(const Terms& terms, std::string_view whose) {
  if (terms.atomics != 0 && terms.reads != 0) return;
  fail(Errc::kUnavailable,
       "the RDMA device of {} has no atomic operations; choose one that has with --device", whose);
}

Terms agree(const Terms& client, const Terms& node) {
  require_atomics(client, "this host");
  require_atomics(node, "the memory node");
  return {.mtu = std::min(client.mtu, node.mtu),
          .reads = std::min(client.reads, node.reads),
          .atomics = 1};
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
  fail(Errc::kUnavailable,
       "the RDMA devices' atomics do not work on little-endian words (a trial found {:#x}, {:#x} "
       "and {:#x}); set the memory node's device to host byte order, or choose another with "
       "--device",
       found_by_swap, found_by_add, read);
}

}  // namespace pippin::rdma::verbs
