#pragma once

#include "kv/gc/key_remover.h"
#include "kv/index/catalog.h"

namespace pippin::kv {

/// Frees memory on a full node by removing a store's least recently used keys, as estimated by
/// sampling.
///
/// Records are immutable, so the time of a key's last use is kept in a separate table, in a byte
/// that the key's hash selects. Time is measured in bytes written to the store: writing as much as
/// the node's memory takes 32 ticks.
class Evictor {
 public:
  /// Parks.
  explicit Evictor(Context& context);

  /// Records a use of the key, with a WRITE that nobody waits for. Parks occasionally, to update
  /// the clock.
  void touch(const Key& key, std::size_t bytes_written);

  /// As `MemoryPressureHandler::evict`.
  bool evict(std::uint64_t bytes);

 private:
  using Tick = std::uint8_t;

  rdma::RemoteAddress stamp_of(const Key& key) const {
    return stamps_.start + scale_to(key.hash, stamps_.size);
  }
  void set_clock();

  /// Adds `ages` to the histogram of recently sampled ages, and returns the lowest age within its
  /// oldest eighth.
  Tick least_age_to_evict(std::span<const Tick> ages);

  rdma::Connection& connection_;
  const Reclaimer& reclaimer_;
  const CatalogEntry& store_;
  Statistics& counters_;
  KeyRemover remover_;
  rdma::Extent stamps_;
  std::uint64_t bytes_per_tick_;
  std::uint64_t unreported_bytes_ = 0;
  std::uint64_t rounds_at_setting_ = 0;  // The clock is set once in each round of the reclaimer.
  Tick now_ = 0;
  std::array<std::uint32_t, 256> ages_seen_{};
};

}  // namespace pippin::kv
