#pragma once

#include <string>
#include <vector>

#include "testing/history/steps.h"

namespace pippin::check {

struct Finding {
  Verdict verdict = Verdict::kLinearizable;
  std::size_t keys = 0;
  std::string key{};  ///< A key that is not linearizable or, failing that, an undecided key.

  /// The calls of the shortest time window that has no valid order and that ends where the history
  /// first fails. The pointers refer into the history.
  std::vector<const Call*> window{};

  /// The writes that overlap the window, and may or may not have taken effect within it.
  std::vector<const Call*> overlapping{};
};

/// Checks each key by itself, which is enough: linearizability is local.
Finding examine(const History& history, Deadline deadline);

/// Formats the finding for people to read, as whole lines.
std::string describe(const Finding& finding, const History& history);

}  // namespace pippin::check
