#pragma once

#include <cstdint>

#include "apps/ycsb/workload/records.h"
#include "apps/ycsb/workload/workload.h"

namespace pippin::ycsb {

/// How much a workload stores, with all its processes.
struct Footprint {
  std::uint64_t least_keys = 0;  ///< An index sized for fewer keys is sure to fill up.
  std::uint64_t keys = 0;        ///< With a margin for randomness and for runs of unknown length.
  std::uint64_t records = 0;     ///< The keys, and the versions that clients are replacing.
  std::size_t key_size = 0;
  std::size_t value_size = 0;
};

Footprint footprint_of(const Workload& workload, const Records& records);

}  // namespace pippin::ycsb
