#pragma once

#include <algorithm>

#include <pippin/sched/time.h>

namespace pippin::runtime {

/// Decides whether a core that has run out of work polls for more before it sleeps.
///
/// Polling saves the cost of a wake-up, but only if work arrives meanwhile. If the work must come
/// from a peer that shares the CPU, polling only delays that peer. So after a poll that finds
/// nothing, the core sleeps without polling for a pause, which doubles with each such poll. A poll
/// that finds work resets the pause.
class PollingBackoff {
 public:
  static constexpr Duration kShortestPause = std::chrono::microseconds{50};

  /// A poll lasts about as long as the shortest pause, so futile polls take at most 1% of the time.
  static constexpr Duration kLongestPause = 100 * kShortestPause;

  bool allows_polling(Time now) const { return now >= resume_at_; }

  void note_success() { next_pause_ = Duration::zero(); }

  void note_failure(Time now) {
    resume_at_ = now + next_pause_;
    next_pause_ = std::clamp(2 * next_pause_, kShortestPause, kLongestPause);
  }

 private:
  Time resume_at_{};
  Duration next_pause_{};
};

}  // namespace pippin::runtime
