#include <cmath>
#include <numeric>

#include <pippin/histogram.h>

namespace pippin {

Histogram& Histogram::operator+=(const Histogram& other) noexcept {
  for (std::size_t i = 0; i < kBuckets; ++i) buckets_[i] += other.buckets_[i];
  count_ += other.count_;
  sum_ += other.sum_;
  min_ = std::min(min_, other.min_);
  max_ = std::max(max_, other.max_);
  return *this;
}

std::uint64_t Histogram::largest_in(std::size_t bucket) noexcept {
  const std::size_t shift = std::max<std::size_t>(bucket >> kPrecisionBits, 1) - 1;
  return ((bucket - (shift << kPrecisionBits) + 1) << shift) - 1;
}

std::uint64_t Histogram::percentile(double percent) const noexcept {
  const double rank = std::max(1.0, std::ceil(percent * static_cast<double>(count_) / 100));
  std::uint64_t seen = 0;
  for (std::size_t i = 0; i + 1 < kBuckets; ++i) {
    seen += buckets_[i];
    if (static_cast<double>(seen) >= rank) return std::min(largest_in(i), max_);
  }
  return max_;
}

std::uint64_t Histogram::count_up_to(std::uint64_t value) const noexcept {
  return std::accumulate(buckets_.begin(), buckets_.begin() + bucket_of(value) + 1,
                         std::uint64_t{0});
}

}  // namespace pippin
