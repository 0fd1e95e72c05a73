#pragma once

#include <span>
#include <vector>

#include "kv/node/client.h"

namespace pippin::kv {

/// Lets a sequence of one caller's operations share round trips, while they still take effect in
/// order.
///
/// `start` fetches the slots and records of all the keys at once, but these may be stale by the
/// time they are used. So a run of consecutive reads is answered only after its slots have been
/// read again and found unchanged, which proves that all its records were current at one moment. A
/// write makes its CAS against the prefetched word. If a key has changed meanwhile, or is absent,
/// the caller falls back to the ordinary operation.
class Prefetcher {
 public:
  static constexpr std::size_t kMostSteps = 64;

  enum class Use : std::uint8_t { kNone, kRead, kOverwrite, kOther };

  struct Step {
    std::string_view key{};
    Use use = Use::kNone;
  };

  explicit Prefetcher(Client& client) : client_{client} {}

  /// Prefetches for `steps`, which the caller must then carry out in order. Parks.
  void start(std::span<const Step> steps);

  /// Validates the run of reads that starts at `step`, and returns the index past the last read
  /// that `view` can answer. Those reads take effect at one moment. Parks, unless `step` is in the
  /// run that was confirmed last.
  std::size_t confirm(std::size_t step) {
    return step < confirmed_end_ ? confirmed_end_ : confirm_run(step);
  }

  /// Discards the confirmed run. Call it if a step that was announced as a read also writes,
  /// because the later reads must take effect after that write.
  void interrupt() { confirmed_end_ = 0; }

  /// The result of a read that `confirm` has validated.
  ValueView view(std::size_t step) const { return ValueView::of(RecordView{plans_[step].record}); }

  /// Makes a `put`, or returns false having done nothing. Parks.
  bool overwrite(std::size_t step, std::string_view value, Expiry expiry);

 private:
  struct Plan {
    Use use = Use::kNone;
    std::uint32_t key = 0;              ///< The key's index in `keys_`.
    const std::byte* record = nullptr;  ///< Null unless the key's record was found.
    SlotSnapshot seen{};
    std::uint64_t word_now = 0;
  };

  std::size_t bytes_needed(const Index::Guess& guess) const;
  void warm_chunks(rdma::Batch& batch);
  void read_records(const Pin& pin);
  std::size_t confirm_run(std::size_t first);

  /// Whether the prefetched addresses are still valid, because none of them can have been reused.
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
