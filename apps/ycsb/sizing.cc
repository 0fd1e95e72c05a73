#include "apps/ycsb/sizing.h"

#include <algorithm>
#include <cmath>

#include "apps/ycsb/key_names.h"

namespace pippin::ycsb {
namespace {

/// A run that ends by the clock may insert any number of records. It gets room for at most this.
constexpr double kBytesForTimedInserts = 0x1p31;
constexpr double kOverheadPerRecord = 64;

}  // namespace

Footprint footprint_of(const Workload& workload, const Records& records) {
  const std::size_t key_size = KeyNames::longest(workload.zero_padding);
  // Where lengths vary, freed memory of one size does not serve another.
  const std::size_t value_size =
      std::min<std::size_t>(workload.fields.largest_record(), 2 * records.mean_size());

  const double share = workload.stages == Stages::kLoad ? 0 : workload.share_of(Operation::kInsert);
  const bool timed = workload.time_limit.count() != 0;
  double inserts = share * static_cast<double>(workload.operation_count);
  if (timed && share > 0) {
    const double most =
        kBytesForTimedInserts / (static_cast<double>(key_size + value_size) + kOverheadPerRecord);
    inserts = workload.operation_count == 0 ? most : std::min(inserts, most);
  }
  const double chance = 6 * std::sqrt(inserts);
  const double fewest = timed ? 0 : std::max(inserts - chance, 0.0);
  return {.least_keys = workload.insert_count + static_cast<std::uint64_t>(fewest),
          .keys = workload.insert_count + static_cast<std::uint64_t>(inserts + chance) + 1,
          .key_size = key_size,
          .value_size = value_size};
}

}  // namespace pippin::ycsb
