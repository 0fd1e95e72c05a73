#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <limits>

namespace pippin {

/// Counts values, such as latencies in nanoseconds, in fixed memory and to within 1.6%. Values past
/// 2^42 share the last bucket. It belongs to one core at a time, and may be copied as bytes.
class Histogram {
 public:
  void record(std::uint64_t value) noexcept {
    ++buckets_[bucket_of(value)];
    ++count_;
    sum_ += value;
    min_ = std::min(min_, value);
    max_ = std::max(max_, value);
  }

  /// Adds all that `other` has recorded.
  Histogram& operator+=(const Histogram& other) noexcept;

  std::uint64_t count() const noexcept { return count_; }
  std::uint64_t sum() const noexcept { return sum_; }
  std::uint64_t min() const noexcept { return count_ == 0 ? 0 : min_; }
  std::uint64_t max() const noexcept { return max_; }

  /// The value that `percent` percent of the recorded values do not exceed, or 0 if there are none.
  /// `percent` is clamped to the range from 0 to 100.
  std::uint64_t percentile(double percent) const noexcept;

  /// How many of the recorded values do not exceed `value`.
  std::uint64_t count_up_to(std::uint64_t value) const noexcept;

 private:
  static constexpr unsigned kPrecisionBits = 6;
  static constexpr unsigned kRangeBits = 42;
  static constexpr std::size_t kBuckets = (kRangeBits - kPrecisionBits + 1) << kPrecisionBits;

  static constexpr std::size_t bucket_of(std::uint64_t value) noexcept {
    const std::uint64_t shift = std::bit_width((value >> kPrecisionBits) | 1) - 1;
    return std::min<std::size_t>((shift << kPrecisionBits) + (value >> shift), kBuckets - 1);
  }
  static std::uint64_t largest_in(std::size_t bucket) noexcept;

  std::uint64_t count_ = 0;
  std::uint64_t sum_ = 0;
  std::uint64_t min_ = std::numeric_limits<std::uint64_t>::max();
  std::uint64_t max_ = 0;
  std::array<std::uint64_t, kBuckets> buckets_{};
};

}  // namespace pippin
