#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "apps/ycsb/workload/random.h"

namespace pippin::ycsb {

/// The records that were drawn most, with estimates of how often. May be copied as bytes.
class HotRecords {
 public:
  struct Entry {
    std::uint64_t record = 0;
    double draws = 0;
  };

  HotRecords() = default;

  /// Sums the entries of each record, and keeps the hottest.
  HotRecords(std::vector<Entry> entries, std::uint64_t draws);

  HotRecords& operator+=(const HotRecords& other);

  /// The share of all draws that went to the hottest record.
  double hottest_share() const;

 private:
  std::array<Entry, 64> hottest_{};
  std::uint64_t draws_ = 0;
};

/// A uniform sample, in fixed memory, of all the records that a core draws. At first every draw is
/// kept. Whenever the sample is full, half of it is dropped and the sampling rate is halved.
class RecordSample {
 public:
  explicit RecordSample(std::uint64_t seed);

  void offer(std::span<const std::uint64_t> records);

  HotRecords hottest() const;

 private:
  void thin_out();

  Random random_;
  std::vector<std::uint64_t> kept_;
  std::size_t size_ = 0;
  std::uint64_t offered_ = 0;
  std::uint64_t next_ = 0;  // The position, among all draws offered, of the next one to keep.
  std::uint64_t mean_gap_ = 1;
};

}  // namespace pippin::ycsb
