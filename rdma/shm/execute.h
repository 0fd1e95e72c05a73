#pragma once

#include <array>

#include "rdma/verb.h"

namespace pippin::rdma::shm {

/// Executes the verbs in order on the CPU, as a NIC would. Other threads and processes may be
/// executing verbs on the same region concurrently.
void execute(std::byte* region, Doorbell verbs);

/// Executes a doorbell in steps, so that the caller can compute while prefetches are in flight. A
/// core can have only about twenty cache misses outstanding, and a few long transfers cause
/// hundreds.
class SteppedDoorbell {
 public:
  explicit SteppedDoorbell(std::byte* region) : region_{region} {}

  /// The previous doorbell must be finished. Returns whether this one has enough cache lines to
  /// prefetch that delaying `finish` pays off.
  bool begin(Doorbell verbs);

  /// Prefetches a few more cache lines, and returns whether any are left.
  bool prefetch_more();

  /// As `execute`. Returns how many verbs there were.
  std::size_t finish();

 private:
  void prefetch_up_to(std::size_t end);

  std::byte* region_;
  Doorbell verbs_;
  std::size_t lines_fetched_ = 0;
  std::size_t line_count_ = 0;
  std::array<const std::byte*, 512> lines_{};  // More would not fit in the L1 cache.
};

}  // namespace pippin::rdma::shm
