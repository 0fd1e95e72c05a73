#pragma once

#include <algorithm>
#include <bit>

#include "base/random.h"
#include "kv/format/key.h"
#include "kv/format/root.h"

namespace pippin::kv {

/// Opens an area whose size suits a table of locks on this node. Parks.
inline rdma::Extent open_lock_area(rdma::Connection& connection, std::string_view name) {
  return open_area(connection, name,
                   std::min(std::bit_floor(connection.membership().region_size / 256), kMiB));
}

/// A fixed-size table of locks on the memory node. A key's hash selects its lock, so several keys
/// can share a lock. Every lock starts as zeros.
class LockTable {
 public:
  /// Parks.
  LockTable(rdma::Connection& connection, std::string_view area, std::size_t words_per_lock = 1)
      : area_{open_lock_area(connection, area)},
        lock_size_{words_per_lock * sizeof(std::uint64_t)} {}

  rdma::RemoteAddress lock_of(const Key& key) const {
    return area_.start + scale_to(key.hash, area_.size / lock_size_) * lock_size_;
  }

 private:
  rdma::Extent area_;
  std::size_t lock_size_;
};

}  // namespace pippin::kv
