#pragma once

#include <algorithm>

#include "runtime/core.h"

namespace pippin::runtime {

/// Parks for a random time, up to a bound that starts near a round trip and doubles with each
/// failure after the first.
inline void back_off(Core& core, unsigned failures, unsigned most_doublings) {
  constexpr std::uint64_t kFirstBoundNs = 2'000;
  const std::uint64_t bound = kFirstBoundNs << std::min(failures - 1, most_doublings);
  core.scheduler().pause(Duration{core.random().below(bound)});
}

/// The pauses between tries to connect to another process.
class ReconnectBackoff {
 public:
  /// The pause doubles with each failure in a row, and is zero after a success. It is partly
  /// random, so that clients which have lost their server together do not all return together.
  Duration pause_after(bool has_failed, Random& random) {
    using namespace std::chrono_literals;
    bound_ = has_failed ? std::clamp<Duration>(2 * bound_, 10ms, 250ms) : 0ms;
    return bound_ / 2 + bound_ * static_cast<int>(random.below(50)) / 100;
  }

 private:
  Duration bound_{};
};

}  // namespace pippin::runtime
