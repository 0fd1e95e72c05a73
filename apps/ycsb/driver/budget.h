#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "apps/ycsb/driver/work_part.h"

namespace pippin::ycsb {

/// An alignment that keeps one core's writes off the cache lines of other cores, including the
/// adjacent line that the CPU prefetches with each.
inline constexpr std::size_t kApart = 128;

/// The numbered operations that are still to do. Cores take them a chunk at a time, so that they
/// seldom touch the counter and yet finish together.
class alignas(kApart) Budget {
 public:
  Budget(Interval operations, std::uint64_t chunk)
      : next_{operations.first}, last_{operations.last}, chunk_{chunk} {}

  /// Takes the next chunk. Returns an empty interval once all operations are taken.
  Interval take() {
    const std::uint64_t first = next_.fetch_add(chunk_, std::memory_order_relaxed);
    return {std::min(first, last_), std::min(first + chunk_, last_)};
  }

 private:
  std::atomic<std::uint64_t> next_;
  std::uint64_t last_;
  std::uint64_t chunk_;
};

}  // namespace pippin::ycsb
