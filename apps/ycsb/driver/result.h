#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include <pippin/histogram.h>
#include <pippin/kv/store.h>
#include <pippin/sched/time.h>

#include "apps/ycsb/driver/hot_records.h"
#include "apps/ycsb/driver/timeline.h"
#include "apps/ycsb/workload/workload.h"

namespace pippin::ycsb {

inline constexpr std::array<std::string_view, kOperationKinds> kOperationNames{
    "READ", "UPDATE", "INSERT", "READ-MODIFY-WRITE", "SCAN"};

enum class Outcome : std::uint8_t {
  kOk,
  kMiss,      ///< The key is absent.
  kWrongData  ///< The value is not one that this workload writes.
};

/// How operations of one kind went.
struct Tally {
  std::uint64_t misses = 0;
  std::uint64_t errors = 0;
  Histogram latency_ns;

  void record(Outcome outcome, Duration latency) {
    latency_ns.record(latency.count());
    if (outcome != Outcome::kOk) [[unlikely]] {
      ++(outcome == Outcome::kMiss ? misses : errors);
    }
  }

  std::uint64_t operations() const { return latency_ns.count(); }
  Tally& operator+=(const Tally& other);
};

/// The members of `kv::Statistics` that only grow, by name.
struct StoreCounter {
  std::string_view name;
  std::uint64_t kv::Statistics::*member;
};
inline constexpr auto kStoreCounters = std::to_array<StoreCounter>({
    {"verbs", &kv::Statistics::verbs},
    {"doorbells", &kv::Statistics::doorbells},
    {"messages", &kv::Statistics::messages},
    {"cas_failures", &kv::Statistics::cas_failures},
    {"combined_locally", &kv::Statistics::combined_locally},
    {"combined_globally", &kv::Statistics::combined_globally},
    {"absorbed", &kv::Statistics::absorbed},
    {"queued", &kv::Statistics::queued},
    {"queue_timeouts", &kv::Statistics::queue_timeouts},
});

/// What a core, a process or all processes measured in a stage. A `Result` may be copied as bytes,
/// and is too large for a fiber's stack.
struct Result {
  std::array<Tally, kOperationKinds> by_operation;
  Timeline timeline;
  HotRecords hot_records;
  kv::Statistics store;
  Duration elapsed{};
  unsigned processes = 0;
  unsigned cores = 0;
  unsigned clients = 0;

  Tally overall() const;

  /// In operations a second.
  double throughput() const;

  /// Adds what was measured elsewhere at the same time.
  Result& operator+=(const Result& other);
};

}  // namespace pippin::ycsb
