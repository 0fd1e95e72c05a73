#pragma once

#include <array>

#include "rdma/verb.h"

namespace pippin::rdma::shm {

/// Does with the CPU what a NIC would do with these verbs, in order. Others may be doing the same
/// to the region, from any thread or process.
void execute(std::byte* region, Doorbell verbs);

/// Executes a doorbell in steps, so that the caller can compute while memory answers. A core has
/// only about twenty misses in flight, and a few long transfers have hundreds.
class SteppedDoorbell {
 public:
  explicit SteppedDoorbell(std::byte* region) : region_{region} {}

  /// The one before must be finished. Returns whether it has enough to fetch to be worth a delay.
  bool begin(Doorbell verbs);

  /// Prefetches a few more lines, and returns whether any are left.
  bool prefetch_more();

  /// As `execute`. Returns how many verbs there were.
  std::size_t finish();

 private:
  void prefetch_up_to(std::size_t end);

  std::byte* region_;
  Doorbell verbs_;
  std::size_t lines_fetched_ = 0;
  std::size_t line_count_ = 0;
  std::array<const std::byte*, 512> lines_{};  // More would not fit the nearest cache.
};

}  // namespace pippin::rdma::shm
