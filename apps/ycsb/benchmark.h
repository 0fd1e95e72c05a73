#pragma once

#include <chrono>
#include <memory>
#include <string>
#include <string_view>

#include <pippin/kv/store.h>
#include <pippin/runtime/runtime.h>

#include "apps/ycsb/driver/result.h"
#include "apps/ycsb/driver/work_part.h"
#include "apps/ycsb/workload/workload.h"

namespace pippin::ycsb {

inline constexpr std::string_view kEmbedded = "shm://";

/// Where and how a workload is run.
struct Setup {
  bool is_simulated() const { return fabric.starts_with("sim://"); }

  /// Whether the memory node lives and dies with this process.
  bool is_embedded() const { return fabric == kEmbedded || is_simulated(); }

  std::string fabric{kEmbedded};
  Options runtime{};    ///< `cores` is an upper limit.
  kv::Options store{};  ///< `keys`, and `memory` if it is 0, are taken from the workload.
  WorkPart process{};
  std::chrono::seconds process_timeout{30};
  bool status = false;
  std::string history{};  ///< The file to record calls in, if any.
};

struct Measurement {
  kv::Description store;
  Stage stage = Stage::kRun;       ///< The last one that was performed.
  std::unique_ptr<Result> result;  ///< Merged over all processes.
};

/// Starts a runtime, and performs the workload's stages on the store.
Measurement run_benchmark(Workload workload, const Setup& setup);

}  // namespace pippin::ycsb
