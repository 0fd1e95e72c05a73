#pragma once

#include <chrono>
#include <cstdint>
#include <functional>

#include <pippin/function_ref.h>

namespace pippin {

struct SimulationOptions {
  unsigned cores = 1;

  /// Runs the seeds from 1 to this number. If `PIPPIN_SEED` is set, runs only that seed.
  std::uint64_t seeds = 100;

  /// A run that takes longer in virtual time has failed.
  std::chrono::milliseconds time_limit = std::chrono::hours{1};

  /// Asked after each run, for checks that do not throw. With GoogleTest, give
  /// `testing::Test::HasFailure`.
  std::function<bool()> has_failed{};
};

/// Runs `main` as `run` would, once for each seed, in the calling thread and on virtual time. The
/// seed picks which ready fiber runs next, and how the cores interleave.
///
/// Stops at the first run that throws, deadlocks, or fails its checks, and throws
/// `Errc::kFailed`, with the seed and the cause.
void simulate(const SimulationOptions& options, FunctionRef<void()> main);

}  // namespace pippin
