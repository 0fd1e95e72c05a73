#pragma once

#include <string>
#include <vector>

#include "testing/history/steps.h"

namespace pippin::check {

struct Finding {
  Verdict verdict = Verdict::kLinearizable;
  std::size_t keys = 0;
  std::string key{};  ///< One that is not linearizable, or else one that is undecided.

  /// The calls of the shortest stretch that no order explains, and that ends where the history
  /// first fails. They point into the history.
  std::vector<const Call*> window{};

  /// The writes that overlap the stretch, and may or may not have taken effect within it.
  std::vector<const Call*> overlapping{};
};

/// Checks each key by itself, which is enough: linearizability is local.
Finding examine(const History& history, Deadline deadline);

/// The finding for people, in whole lines.
std::string describe(const Finding& finding, const History& history);

}  // namespace pippin::check
