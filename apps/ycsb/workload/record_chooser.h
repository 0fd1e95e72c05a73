#pragma once

#include <atomic>
#include <cstdint>
#include <span>

#include "apps/ycsb/workload/random.h"
#include "apps/ycsb/workload/workload.h"
#include "apps/ycsb/workload/zipf.h"

namespace pippin::ycsb {

/// Draws record numbers by the workload's `requestdistribution`, for one core.
class RecordChooser {
 public:
  /// `sequence` is the position in the `sequential` distribution, shared by a process's cores.
  RecordChooser(const Workload& workload, std::atomic<std::uint64_t>& sequence, std::uint64_t seed);

  /// Fills `records` with numbers below `existing`, which is at least the workload's record count.
  void draw(std::span<std::uint64_t> records, std::uint64_t existing);

 private:
  /// Fills `records` with the results of `one(Random&)`.
  template <class Draw>
  void fill(std::span<std::uint64_t> records, Draw one);

  void draw_scrambled(std::span<std::uint64_t> records, std::uint64_t existing);
  void draw_latest(std::span<std::uint64_t> records, std::uint64_t existing);
  void draw_hotspot(std::span<std::uint64_t> records);
  void draw_sequential(std::span<std::uint64_t> records);
  void draw_exponential(std::span<std::uint64_t> records, std::uint64_t existing);

  const Workload& workload_;
  std::atomic<std::uint64_t>& sequence_;
  Random random_;
  Zipf ranks_;
};

}  // namespace pippin::ycsb
