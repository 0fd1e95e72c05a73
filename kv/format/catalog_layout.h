#pragma once

#include <array>

#include "rdma/node_requests.h"

namespace pippin::kv {

/// The layout of one store's entry in the catalog on the memory node.
struct CatalogLayout {
  /// How many words of the entry belong to the store's index. They start as zeros.
  static constexpr std::size_t kIndexWords = 32;

  std::uint64_t name_hash;
  /// A hash of the name of the index type. The lowest bit says whether the store evicts.
  std::uint64_t kind;
  std::uint64_t
      expiring_writes;  ///< Is incremented after records with an expiry have been written.
  /// The calendar time before which no new sweep for expired records begins.
  std::uint64_t next_sweep;
  /// Bytes written so far, which serve as the clock of a store that evicts.
  std::uint64_t bytes_written;
  std::uint64_t cluster;  ///< The id of the cluster in which this store is a replica, or 0.
  /// The value of `expiring_writes` before the last sweep that left no record with an expiry.
  std::uint64_t swept_writes;
  std::array<std::uint64_t, 17> reserved;
  rdma::Name name;
  std::array<std::uint64_t, kIndexWords> index;
};

static_assert(sizeof(CatalogLayout) == 512);

}  // namespace pippin::kv
