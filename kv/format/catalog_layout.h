#pragma once

#include <array>

#include "rdma/node_requests.h"

namespace pippin::kv {

/// What an entry of the catalogue holds.
struct CatalogLayout {
  /// How many words of the node each index has to itself. They start as zeros.
  static constexpr std::size_t kIndexWords = 32;

  std::uint64_t name_hash;
  std::uint64_t kind;  ///< A hash of the index's name, above a bit that says whether it evicts.
  std::uint64_t expiry_news;    ///< Grows after records that expire have been written.
  std::uint64_t next_sweep;     ///< The calendar time before which no other sweep begins.
  std::uint64_t bytes_written;  ///< The clock of a store that evicts.
  std::uint64_t cluster;        ///< The one of which it is a replica, if any.
  std::uint64_t swept_news;     ///< The `expiry_news` before a sweep that left no such record.
  std::array<std::uint64_t, 17> reserved;
  rdma::Name name;
  std::array<std::uint64_t, kIndexWords> index;
};

static_assert(sizeof(CatalogLayout) == 512);

}  // namespace pippin::kv
