#pragma once

#include "testing/history/history.h"
#include "testing/sim/scenario.h"
#include "testing/sim/tally.h"

namespace pippin::sim {

struct Report {
  std::string failure;  ///< In whole lines. Empty if all is well.
  std::string story;    ///< The scenario, and the faults that were injected.
  check::History history;
  Tally tally;
};

class Caller;

/// Counts the calls. Unless the trial has already failed, also fails the trial if the calls are not
/// linearizable.
void judge_calls(Caller& caller, const Scenario& scenario, bool is_cluster, Report& report);

/// Plays the seed's scenario. Then, with no more faults, a new client must be able to use every
/// key, the history must be linearizable, and all memory must be accounted for.
Report run_trial(std::uint64_t seed, const Constraints& constraints);

}  // namespace pippin::sim
