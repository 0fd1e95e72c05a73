#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "apps/ycsb/driver/budget.h"
#include "apps/ycsb/driver/hot_records.h"
#include "apps/ycsb/driver/inserts.h"
#include "apps/ycsb/workload/block.h"
#include "apps/ycsb/workload/key_names.h"
#include "apps/ycsb/workload/record_chooser.h"
#include "apps/ycsb/workload/workload.h"
#include "apps/ycsb/workload/zipf.h"

namespace pippin::ycsb {

/// What a client is to do with a key. Packed into one word, so that generating a block of actions
/// can be vectorized.
class Action {
 public:
  Action() = default;
  Action(Operation operation, std::uint32_t dice)
      : word_{static_cast<std::uint64_t>(operation) << 32 | dice} {}

  Operation operation() const { return Operation{static_cast<std::uint8_t>(word_ >> 32)}; }

  /// Random bits, which choose the field and the bytes.
  std::uint32_t dice() const { return static_cast<std::uint32_t>(word_); }

  Inserts::Lane::InsertBatch batch() const { return word_ >> 40; }
  void join(Inserts::Lane::InsertBatch batch) { word_ |= std::uint64_t{batch} << 40; }

 private:
  std::uint64_t word_ = 0;
};

struct Request {
  ShortKey key;
  Action action;
};

/// What the request sources of a process have in common.
struct Plan {
  Plan(const Workload& workload, Stage stage, WorkPart process, unsigned cores)
      : workload{workload}, stage{stage}, process{process}, inserts{workload.record_count, cores} {}

  const Workload& workload;
  Stage stage;
  WorkPart process;
  Inserts inserts;
  std::atomic<std::uint64_t> sequence = 0;
};

/// Generates the requests of one core's clients, a block at a time.
class RequestSource {
 public:
  RequestSource(Plan& plan, unsigned core, Budget& budget, Random random);

  bool empty() const { return taken_ == size_; }

  /// Generates the next block. False if the budget is spent.
  bool refill();

  Request take() {
    const std::size_t i = taken_++;
    return {keys_[i], actions_[i]};
  }

  /// Lets later requests draw the record that an insert has written.
  void finish_insert(const Action& action) { inserts_.finish_one(action.batch()); }

  std::size_t draw_scan_length();

  const KeyNames& names() const { return names_; }
  HotRecords hottest() const { return sample_.hottest(); }

 private:
  void choose_actions();
  void choose_among_inserts(std::span<std::uint64_t> records);

  std::size_t taken_ = 0;
  std::size_t size_ = 0;
  Block<ShortKey> keys_;
  Block<Action> actions_;
  Block<std::uint64_t> dice_{};
  Block<std::uint64_t> records_{};
  KeyNames names_;

  Plan& plan_;
  Budget& budget_;
  Interval chunk_;
  Random random_;
  // Cumulative probability of each kind of operation, scaled to 2^32.
  std::array<std::int64_t, kOperationKinds - 1> bounds_{};
  RecordChooser chooser_;
  Inserts::Lane inserts_;
  RecordSample sample_;
  std::optional<Zipf> scan_ranks_;
};

}  // namespace pippin::ycsb
