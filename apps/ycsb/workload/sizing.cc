#include "apps/ycsb/workload/sizing.h"

#include <algorithm>
#include <cmath>

#include "apps/ycsb/workload/key_names.h"

namespace pippin::ycsb {
namespace {

/// The most to set aside for records whose number cannot be known beforehand.
constexpr std::uint64_t kAllowance = std::uint64_t{2} << 30;
constexpr std::uint64_t kOverheadPerRecord = 64;

}  // namespace

Footprint footprint_of(const Workload& workload, const Records& records) {
  const std::size_t key_size = KeyNames::longest(workload.zero_padding);
  // If lengths vary, allow twice the mean size, so that garbage collection seldom has to run.
  const std::size_t value_size =
      std::min<std::size_t>(workload.fields.largest_record(), 2 * records.mean_size());

  const std::uint64_t allowed = kAllowance / (key_size + value_size + kOverheadPerRecord);

  const double share = workload.stages == Stages::kLoad ? 0 : workload.share_of(Operation::kInsert);
  const bool timed = workload.time_limit.count() != 0;
  double inserts = share * static_cast<double>(workload.operation_count);
  if (timed && share > 0 && (inserts == 0 || inserts > static_cast<double>(allowed))) {
    inserts = static_cast<double>(allowed);
  }
  const double chance = 6 * std::sqrt(inserts);
  const double fewest = timed ? 0 : std::max(inserts - chance, 0.0);
  const std::uint64_t keys =
      workload.insert_count + static_cast<std::uint64_t>(inserts + chance) + 1;

  // Each client may hold a new record that is not yet published, and also keep an old record from
  // being reclaimed.
  const std::uint64_t in_flight = std::min(std::uint64_t{2} * workload.clients, allowed);
  return {.least_keys = workload.insert_count + static_cast<std::uint64_t>(fewest),
          .keys = keys,
          .records = keys + in_flight,
          .key_size = key_size,
          .value_size = value_size};
}

}  // namespace pippin::ycsb
