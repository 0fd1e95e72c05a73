#pragma once

#include <array>
#include <cstdint>
#include <span>

#include <pippin/sched/time.h>

namespace pippin::ycsb {

/// Counts operations per interval of time, by when they ended. Memory is fixed: when a run outlasts
/// the last interval, all intervals double in length. May be copied as bytes.
class Timeline {
 public:
  /// `since_start` must not decrease from one call to the next.
  void count(Duration since_start) {
    if (since_start >= end_of_last_) [[unlikely]]
      extend_to(since_start);
    ++counts_[last_];
  }

  Timeline& operator+=(Timeline other);

  Duration interval() const { return interval_; }

  /// From the start to the interval of the last operation.
  std::span<const std::uint64_t> counts() const { return {counts_.data(), last_ + 1}; }

 private:
  void extend_to(Duration since_start);
  void coarsen();

  Duration interval_ = std::chrono::microseconds{10};
  Duration end_of_last_ = interval_;
  std::size_t last_ = 0;
  std::array<std::uint64_t, 128> counts_{};
};

}  // namespace pippin::ycsb
