#include "apps/ycsb/driver/timeline.h"

#include <algorithm>
#include <utility>

namespace pippin::ycsb {

Timeline& Timeline::operator+=(Timeline other) {
  while (interval_ < other.interval_) coarsen();
  while (other.interval_ < interval_) other.coarsen();
  for (std::size_t i = 0; i < counts_.size(); ++i) counts_[i] += other.counts_[i];
  last_ = std::max(last_, other.last_);
  end_of_last_ = Duration{};
  return *this;
}

void Timeline::extend_to(Duration since_start) {
  while (since_start / interval_ >= std::ssize(counts_)) coarsen();
  const std::int64_t number = since_start / interval_;
  last_ = static_cast<std::size_t>(number);
  end_of_last_ = (number + 1) * interval_;
}

void Timeline::coarsen() {
  for (std::size_t i = 1; i < counts_.size(); ++i) counts_[i / 2] += std::exchange(counts_[i], 0);
  interval_ *= 2;
  last_ /= 2;
}

}  // namespace pippin::ycsb
