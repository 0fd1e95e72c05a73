#pragma once

#include "runtime/staging/stages.h"

namespace pippin::runtime {

/// Keeps the hot set of `Stages` current, and searches for a better staging when the load shifts.
class Tuner {
 public:
  explicit Tuner(Stages& stages) : stages_{stages} {}

  /// Until it is cancelled. Unless it `searches`, it only looks after the hot set.
  [[noreturn]] void run(bool searches);

 private:
  /// What the cores did in a stretch of time.
  struct Load {
    double rate = 0;
    double busiest = 0;    ///< The share of the time that the busiest core worked.
    double mean_busy = 0;  ///< That of all, which falls if one layer comes to wait for the other.
    double hot_share = 0;  ///< Of the samples, those in the hot set.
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
