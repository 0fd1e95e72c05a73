#pragma once

#include "kv/gc/key_remover.h"
#include "kv/index/catalog.h"

namespace pippin::kv {

/// Makes room in a full node by removing the keys of a store that were used longest ago, as far as
/// samples tell.
///
/// Records never change, so the time of a key's last use is a byte in a table of its own, chosen by
/// the key's hash. Time is counted in bytes written to the store, 32 ticks to a node's worth.
class Evictor {
 public:
  /// Parks.
  explicit Evictor(Context& context);

  /// Notes a use of the key, with a WRITE that nobody waits for. Parks now and then.
  void touch(const Key& key, std::size_t bytes_written);

  /// As `MemoryPressureHandler::evict`.
  bool evict(std::uint64_t bytes);

 private:
  using Tick = std::uint8_t;

  rdma::RemoteAddress stamp_of(const Key& key) const {
    return stamps_.start + scale_to(key.hash, stamps_.size);
  }
  void set_clock();

  /// Adds these ages to those seen lately, and returns the least that is among the oldest eighth.
  Tick least_age_to_evict(std::span<const Tick> ages);

  rdma::Connection& connection_;
  const CatalogEntry& store_;
  Statistics& counters_;
  KeyRemover remover_;
  rdma::Extent stamps_;
  std::uint64_t bytes_per_tick_;
  std::uint64_t unreported_bytes_ = 0;
  Time next_setting_{};
  Tick now_ = 0;
  std::array<std::uint32_t, 256> ages_seen_{};
};

}  // namespace pippin::kv
