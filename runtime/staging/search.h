#pragma once

#include <pippin/function_ref.h>

#include "runtime/staging/staging.h"

namespace pippin::runtime {

struct SearchSpace {
  unsigned cores = 1;
  unsigned ways = 0;         ///< 0 if the cache cannot be partitioned.
  bool has_hot_keys = true;  ///< Whether enough requests hit the hot set to matter.
};

struct SearchResult {
  Staging best;
  double rate = 0;

  /// False if measuring a staging again gave another rate, which means that the load has changed.
  bool is_steady = true;
};

/// Searches for the staging with the highest request rate, running to completion included.
/// `measure` tries a staging briefly, and returns its rate.
SearchResult search_staging(const SearchSpace& space, FunctionRef<double(Staging)> measure);

/// Whether two rates are too far apart to be of the same load.
inline bool differ(double rate, double other) { return rate > 1.15 * other || other > 1.15 * rate; }

}  // namespace pippin::runtime
