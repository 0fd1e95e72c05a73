#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <vector>

#include "apps/ycsb/driver/budget.h"

namespace pippin::ycsb {

/// Numbers the records that a process inserts during a run. Inserts finish out of order. A record
/// may be drawn only once it and all lower-numbered records are inserted, or reads would miss.
class Inserts {
 public:
  class Lane;

  Inserts(std::uint64_t first, unsigned cores);

  /// Every record below this has been inserted.
  std::uint64_t existing() const;

 private:
  struct alignas(kApart) Counter {
    std::atomic<std::uint64_t> value;
  };

  Counter next_;
  std::vector<Counter> floors_;  // Per core: all its inserts below this number have finished.
};

/// One core's inserts. Unfinished inserts are counted in two batches, each identified by a
/// `InsertBatch`. When the older batch has finished, the core's floor rises to the first number of
/// the newer batch.
class Inserts::Lane {
 public:
  using InsertBatch = std::uint8_t;

  Lane(Inserts& inserts, unsigned core);

  /// Tells the other cores which inserts have finished, and may begin a new batch.
  void publish();

  /// Takes `count` consecutive numbers, which belong to `batch()`, and returns the first.
  std::uint64_t take(std::uint64_t count);

  InsertBatch batch() const { return young_; }
  void finish_one(InsertBatch batch) { --unfinished_[batch]; }

 private:
  std::atomic<std::uint64_t>& next_;
  std::atomic<std::uint64_t>& floor_;
  InsertBatch young_ = 0;
  std::uint64_t young_first_;
  std::array<std::uint64_t, 2> unfinished_{};
};

}  // namespace pippin::ycsb
