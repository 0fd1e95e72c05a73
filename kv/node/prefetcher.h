#pragma once

#include <span>
#include <vector>

#include "kv/node/client.h"

namespace pippin::kv {

/// Lets one caller's operations share round trips, and yet take effect one after another.
///
/// It finds the slots and records of all their keys at once. What it has found proves nothing yet.
/// A run of reads is answered once their slots are seen unchanged, for then all those records were
/// current just before. A write makes its CAS against the word that was found. Whatever has changed
/// meanwhile, or is absent, is left to the caller's ordinary operation.
class Prefetcher {
 public:
  static constexpr std::size_t kMostSteps = 64;

  enum class Use : std::uint8_t { kNone, kRead, kOverwrite, kOther };

  struct Step {
    std::string_view key{};
    Use use = Use::kNone;
  };

  explicit Prefetcher(Client& client) : client_{client} {}

  /// The caller then takes the steps in order. Parks.
  void start(std::span<const Step> steps);

  /// Returns the end of the run of reads from `step` on that can be answered. They take effect at
  /// one moment. Parks, unless `step` is in the run that it returned last.
  std::size_t confirm(std::size_t step) {
    return step < confirmed_end_ ? confirmed_end_ : confirm_run(step);
  }

  /// Call if a step that was to read does more, for the later ones must come after that.
  void interrupt() { confirmed_end_ = 0; }

  /// The answer to a read that is confirmed.
  ValueView view(std::size_t step) const { return ValueView::of(RecordView{plans_[step].record}); }

  /// Makes a `put`, or returns false having done nothing. Parks.
  bool overwrite(std::size_t step, std::string_view value, Expiry expiry);

 private:
  struct Plan {
    Use use = Use::kNone;
    std::uint32_t key = 0;              ///< Its place in `keys_`.
    const std::byte* record = nullptr;  ///< Null unless it was found.
    SlotSnapshot seen{};
    std::uint64_t word_now = 0;
  };

  std::size_t bytes_needed(const Index::Guess& guess) const;
  void warm_chunks(rdma::Batch& batch);
  void read_records(const Pin& pin);
  std::size_t confirm_run(std::size_t first);

  /// Whether no address that was found can have been used again.
  bool is_fresh(const Pin& pin) const {
    return pin.epoch() == epoch_ && client_.heap().reclaimer().generation() == generation_;
  }

  Client& client_;
  std::vector<Plan> plans_;
  std::vector<Key> keys_;
  std::vector<std::uint32_t> step_of_key_;
  std::vector<Index::Guess> guesses_;
  rdma::Buffer records_{client_.connection().buffers()};
  Epochs::Epoch epoch_ = 0;
  std::uint64_t generation_ = 0;
  std::size_t confirmed_end_ = 0;
};

}  // namespace pippin::kv
