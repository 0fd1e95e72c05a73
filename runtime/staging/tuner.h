#pragma once

#include "runtime/staging/stages.h"

namespace pippin::runtime {

/// Keeps the hot set of `Stages` current, and searches for a better staging when the load shifts.
class Tuner {
 public:
  explicit Tuner(Stages& stages) : stages_{stages} {}

  /// Runs until the fiber is cancelled. If `searches` is false, only keeps the hot set current.
  [[noreturn]] void run(bool searches);

 private:
  /// What the cores did in an interval.
  struct Load {
    double rate = 0;
    double busiest = 0;    ///< The fraction of the time that the busiest core worked.
    double mean_busy = 0;  ///< The mean over all cores. It falls if one layer waits for the other.
    double hot_share = 0;  ///< The fraction of the sampled keys that are in the hot set.
  };

  Load observe(Duration window);
  void renew_hot_set();
  bool has_shifted(const Load& load) const;
  void search();

  Stages& stages_;
  Popularity popularity_;
  std::shared_ptr<const HotSet> hot_set_ = std::make_shared<HotSet>();
  std::uint64_t fresh_samples_ = 0;
  Time last_search_{};
  std::optional<Load> tuned_for_;
};

}  // namespace pippin::runtime
