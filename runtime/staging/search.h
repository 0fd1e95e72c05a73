#pragma once

#include <pippin/function_ref.h>

#include "runtime/staging/staging.h"

namespace pippin::runtime {

struct SearchSpace {
  unsigned cores = 1;
  unsigned ways = 0;         ///< 0 if the cache cannot be partitioned.
  bool has_hot_keys = true;  ///< Whether the hot set is asked for enough to matter.
};

struct SearchResult {
  Staging best;
  double rate = 0;

  /// False if a second look at some setting gave another rate: the load has changed meanwhile.
  bool is_steady = true;
};

/// Looks for the staging with the highest rate, running to completion included. `measure` tries one
/// for a moment.
SearchResult search_staging(const SearchSpace& space, FunctionRef<double(Staging)> measure);

/// Whether two rates are too far apart to be of the same load.
inline bool differ(double rate, double other) { return rate > 1.15 * other || other > 1.15 * rate; }

}  // namespace pippin::runtime
