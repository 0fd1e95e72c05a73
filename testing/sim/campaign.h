#pragma once

#include <optional>
#include <string>

#include <pippin/function_ref.h>

#include "testing/sim/scenario.h"
#include "testing/sim/tally.h"

namespace pippin::sim {

struct Seeds {
  std::uint64_t first = 1;
  std::uint64_t last = 1'000;
};

struct Outcome {
  Tally tally;
  std::optional<std::uint64_t> failed_seed;  ///< The lowest that fails.
  std::string death;                         ///< How the process died, if that trial killed it.
};

/// Runs trials in `jobs` child processes, so that a crash or an endless loop also names its seed.
/// Stops at the first failure. Calls `watch` with the count of seeds done, several times a second.
/// Throws `Errc::kInterrupted` on SIGINT or SIGTERM. The caller must have no other thread.
Outcome run_campaign(Seeds seeds, const Constraints& constraints, unsigned jobs,
                     FunctionRef<void(std::uint64_t)> watch);

}  // namespace pippin::sim
