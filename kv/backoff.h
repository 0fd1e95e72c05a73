#pragma once

#include <algorithm>

#include "runtime/core.h"

namespace pippin::kv {

/// Parks for a random time, up to a bound that starts near a round trip and doubles with each
/// failure after the first.
inline void back_off(runtime::Core& core, unsigned failures, unsigned most_doublings) {
  constexpr std::uint64_t kFirstBoundNs = 2'000;
  const std::uint64_t bound = kFirstBoundNs << std::min(failures - 1, most_doublings);
  core.scheduler().pause(Duration{core.random().below(bound)});
}

}  // namespace pippin::kv
