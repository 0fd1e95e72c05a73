#include "runtime/staging/tuner.h"

#include <cmath>

#include "runtime/staging/search.h"

namespace pippin::runtime {

using namespace std::chrono_literals;

void Tuner::run(bool searches) {
  constexpr Duration kTick = 100ms;
  constexpr unsigned kTicksPerHotSet = 3;
  constexpr unsigned kTicksOfShift = 2;

  // Search only while some core is this busy. Under a lighter load the cores do not limit the rate,
  // so every staging measures the same.
  constexpr double kBusy = 0.7;
  constexpr double kIdle = 0.25;

  for (unsigned tick = 1, shifted = 0;; ++tick) {
    const Load load = observe(kTick);
    if (tick % kTicksPerHotSet == 0) renew_hot_set();
    if (!searches) continue;
    if (load.busiest < kIdle && stages_.here().staging().back_cores != 0) {
      stages_.arrange({});
      tuned_for_.reset();
    }
    shifted = load.busiest > kBusy && has_shifted(load) ? shifted + 1 : 0;
    if (shifted < kTicksOfShift) continue;
    shifted = 0;
    search();
  }
}

/// Sleeps for `window`, and returns the load since the last call.
Tuner::Load Tuner::observe(Duration window) {
  sleep_for(window);
  const std::vector<Stage::Tally> tallies = stages_.take_tallies();
  Load load;
  std::size_t samples = 0;
  for (const Stage::Tally& tally : tallies) {
    const std::chrono::duration<double> elapsed = std::max(tally.elapsed, window);
    load.rate += static_cast<double>(tally.requests) / elapsed.count();
    load.busiest = std::max(load.busiest, tally.busy / elapsed);
    load.mean_busy += tally.busy / elapsed / static_cast<double>(tallies.size());
    samples += tally.samples.size();
    for (const std::uint64_t hash : tally.samples) {
      load.hot_share += hot_set_->rank_of(hash) < HotSet::kMostKeys ? 1 : 0;
      popularity_.add(hash);
    }
  }
  load.hot_share /= static_cast<double>(std::max<std::size_t>(samples, 1));
  fresh_samples_ += samples;
  return load;
}

void Tuner::renew_hot_set() {
  constexpr std::uint64_t kSamplesPerFading = std::uint64_t{4} * HotSet::kMostKeys;
  if (fresh_samples_ == 0) return;
  hot_set_ = std::make_shared<HotSet>(popularity_.ranked());
  stages_.publish(hot_set_);
  if (fresh_samples_ < kSamplesPerFading) return;
  popularity_.fade();
  fresh_samples_ = 0;
}

// The load can shift so that another staging would be better, without changing any figure here. So
// a search also expires after a time.
bool Tuner::has_shifted(const Load& load) const {
  return !tuned_for_ || differ(load.rate, tuned_for_->rate) ||
         differ(load.mean_busy, tuned_for_->mean_busy) ||
         std::abs(load.hot_share - tuned_for_->hot_share) > 0.1 ||
         Clock::now() - last_search_ > 30s;
}

void Tuner::search() {
  renew_hot_set();
  const SearchSpace space{core_count(), stages_.cache_ways(), observe(10ms).hot_share > 0.02};
  const SearchResult result = search_staging(space, [&](Staging next) {
    stages_.arrange(next);
    observe(2ms);  // Discarded: the queues and the caches need time to warm up.
    return observe(10ms).rate;
  });
  stages_.arrange(result.best);
  observe(2ms);
  last_search_ = Clock::now();
  tuned_for_ = observe(100ms);
  if (!result.is_steady || differ(tuned_for_->rate, result.rate)) tuned_for_.reset();
}

}  // namespace pippin::runtime
