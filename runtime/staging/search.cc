#include "runtime/staging/search.h"

#include <map>

#include "runtime/staging/hot_set.h"

namespace pippin::runtime {
namespace {

class StagingSearch {
 public:
  StagingSearch(unsigned cores, FunctionRef<double(Staging)> measure)
      : most_back_{cores - 1}, measure_{measure} {}

  SearchResult run(unsigned ways, bool has_hot_keys) {
    constexpr double kHopeless = 0.7;
    const double plain = rate_of({});
    if (most_back_ == 0) return {{}, plain};

    // As a function of the number of back cores, the rate has a single peak, which moves little
    // from one size of the hot set to the next. So a ternary search finds it, and hill climbing
    // follows it.
    unsigned split = narrow_split(0);
    if (has_hot_keys) narrow_split(HotSet::kMostKeys);
    if (rate_of(best_) < kHopeless * plain) return {{}, plain};
    for (const unsigned hot_keys : {1000U, 2000U, 4000U, 7000U}) {
      if (has_hot_keys) split = climb_split(hot_keys, split);
    }

    const Staging unconfined = best_;
    for (unsigned count = 1; count < ways; count += std::max(count / 2, 1U))
      rate_of({unconfined.back_cores, unconfined.hot_keys, count});
    return play_off();
  }

 private:
  double rate_of(Staging staging) {
    if (const auto known = rates_.find(staging); known != rates_.end()) return known->second;
    const double rate = rates_[staging] = measure_(staging);
    if (staging.back_cores != 0 && (best_.back_cores == 0 || rate > rates_[best_])) best_ = staging;
    return rate;
  }

  unsigned narrow_split(unsigned hot_keys) {
    unsigned low = 1;
    unsigned high = most_back_;
    while (high - low > 2) {
      const unsigned third = (high - low) / 3;
      if (rate_of({low + third, hot_keys}) < rate_of({high - third, hot_keys})) {
        low += third + 1;
      } else {
        high -= third + 1;
      }
    }
    return climb_split(hot_keys, (low + high) / 2);
  }

  unsigned climb_split(unsigned hot_keys, unsigned split) {
    const auto beats = [&](unsigned other) {
      return rate_of({other, hot_keys}) > rate_of({split, hot_keys});
    };
    rate_of({split, hot_keys});
    while (split > 1 && beats(split - 1)) --split;
    while (split < most_back_ && beats(split + 1)) ++split;
    return split;
  }

  /// Measures the best staging again, against running to completion, because the best of many short
  /// trials owes something to luck. Running to completion wins a tie, since it has lower latency.
  SearchResult play_off() {
    constexpr int kRounds = 3;
    constexpr double kMargin = 1.02;
    double staged = 0;
    double plain = 0;
    for (int round = 0; round < kRounds; ++round) {
      plain += measure_({}) / kRounds;
      staged += measure_(best_) / kRounds;
    }
    const bool is_steady = !differ(plain, rates_[{}]) && !differ(staged, rates_[best_]);
    return staged > kMargin * plain ? SearchResult{best_, staged, is_steady}
                                    : SearchResult{{}, plain, is_steady};
  }

  unsigned most_back_;
  FunctionRef<double(Staging)> measure_;
  std::map<Staging, double> rates_;
  Staging best_;  // The best staging so far that has back cores.
};

}  // namespace

SearchResult search_staging(const SearchSpace& space, FunctionRef<double(Staging)> measure) {
  return StagingSearch{space.cores, measure}.run(space.ways, space.has_hot_keys);
}

}  // namespace pippin::runtime
