#include "apps/ycsb/driver/result.h"

#include <algorithm>

namespace pippin::ycsb {

Tally& Tally::operator+=(const Tally& other) {
  misses += other.misses;
  errors += other.errors;
  latency_ns += other.latency_ns;
  return *this;
}

Tally Result::overall() const {
  Tally sum;
  for (const Tally& tally : by_operation) sum += tally;
  return sum;
}

double Result::throughput() const {
  const double seconds = std::chrono::duration<double>{elapsed}.count();
  return seconds == 0 ? 0 : static_cast<double>(overall().operations()) / seconds;
}

Result& Result::operator+=(const Result& other) {
  for (std::size_t i = 0; i < kOperationKinds; ++i) by_operation[i] += other.by_operation[i];
  timeline += other.timeline;
  hot_records += other.hot_records;
  for (const auto& [name, member] : kStoreCounters) store.*member += other.store.*member;
  store.heap_bytes += other.store.heap_bytes;
  elapsed = std::max(elapsed, other.elapsed);
  processes += other.processes;
  cores += other.cores;
  clients += other.clients;
  return *this;
}

}  // namespace pippin::ycsb
