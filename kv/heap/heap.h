#pragma once

#include <exception>
#include <string>
#include <vector>

#include "kv/heap/allocator.h"
#include "kv/heap/epochs.h"
#include "kv/heap/spare_lists.h"
#include "sched/wait_list.h"

namespace pippin::kv {

/// One core's share of the memory for records.
///
/// A chunk is allocated, published in a slot, unlinked, *retired*, and once no reader can be left,
/// free again for the core that retired it. So updates cost no verb for their memory. A keeper
/// fiber does the rounds of `Epochs`, and gives what lies unused to the `SpareLists`.
class Heap {
 public:
  static constexpr std::uint64_t kLargestBlock = 2 * kMiB;

  /// Where a new record goes, and a version that no other write has.
  struct Allocation {
    Chunk chunk;
    std::uint64_t version = 0;
  };

  /// While one exists, no chunk that its fiber finds in the index is reused.
  class Pin {
   public:
    /// Parks if the core has been idle.
    explicit Pin(Heap& heap) {
      if (heap.epochs_.newest() == nullptr) [[unlikely]]
        heap.wait_for_announcement();
      cohort_ = heap.epochs_.newest();
      ++cohort_->started;
    }
    Pin(const Pin&) = delete;
    Pin& operator=(const Pin&) = delete;
    ~Pin() { ++cohort_->ended; }

    /// Whether it holds back an epoch that the core could otherwise leave.
    bool is_stale(const Heap& heap) const { return cohort_ != heap.epochs_.newest(); }

   private:
    Epochs::Cohort* cohort_;
  };

  /// Parks.
  Heap(rdma::Connection& connection, const Root& root, Duration reclaim_timeout);

  void start();

  /// Gives all free memory to the other clients. No operation may be running. Parks.
  void stop() noexcept;

  /// Never parks. Its chunk is none if `allocate` is needed.
  Allocation try_allocate(SizeClass size_class) {
    if (retired_bytes_ >= retired_limit_ || next_version_ == version_limit_) [[unlikely]]
      return {};
    return {allocator_.take(size_class), next_version_++};
  }

  /// May wait for reclamation, so the caller must hold no `Pin`. Throws `Errc::kFull`, or
  /// `Errc::kTimedOut` naming the client that holds reclamation up.
  Allocation allocate(SizeClass size_class);

  /// For a chunk that was never in the index.
  void free(Chunk chunk) { allocator_.put(chunk); }

  /// For a chunk that this fiber has unlinked, while it still holds its `Pin`.
  void retire(Chunk chunk) {
    retired_.push_back(chunk);
    retired_bytes_ += chunk.size();
  }

  std::uint64_t block_bytes() const { return block_bytes_; }
  std::uint64_t retired_bytes() const { return retired_bytes_; }

 private:
  /// The first `count` chunks that were ever retired are free once no announcement is below
  /// `epoch`.
  struct Seal {
    Epochs::Epoch epoch;
    std::uint64_t count;
    Time since;
  };

  /// The latest time that chunks were reclaimed, and the size of the largest.
  struct Harvest {
    Time when{};
    std::size_t largest = 0;
  };

  // For writers, in heap.cc.
  void check_for_laggard() const;
  void wait_for_announcement();
  Allocation restock_and_allocate(SizeClass size_class);
  bool restock(SizeClass size_class);
  bool take_spares(SizeClass size_class);
  bool take_block(SizeClass size_class);
  rdma::Extent ask_for_block(std::uint64_t size, SizeClass least);
  std::uint64_t retired_count() const { return reclaimed_count_ + retired_.size(); }

  // For the keeper, in keeper.cc.
  void keep();
  void work_until_idle();
  void reclaim();
  void share_unused();
  void share(SizeClass size_class, std::size_t count);
  Chunk take_full_manifest();
  void hand_everything_over();

  std::uint64_t retired_bytes_ = 0;
  std::uint64_t retired_limit_;
  std::uint64_t next_version_ = 0;
  std::uint64_t version_limit_ = 0;
  std::vector<Chunk> retired_;
  Epochs epochs_;
  Allocator allocator_;

  rdma::Connection& connection_;
  sched::Scheduler& scheduler_;
  const Root& root_;
  SpareLists spares_;
  Duration reclaim_timeout_;
  std::uint64_t block_size_;
  std::uint64_t block_bytes_ = 0;
  Time found_full_at_ = Time::min();
  sched::Turnstile restocking_;

  std::vector<Seal> seals_;
  std::vector<Chunk> sharing_;
  std::uint64_t reclaimed_count_ = 0;
  Harvest last_harvest_;
  std::string laggard_;
  Time next_inquiry_{};
  bool stopping_ = false;
  std::exception_ptr keeper_failure_;
  sched::WaitList keeper_;
  sched::WaitList awaiting_keeper_;
  sched::Family keeper_family_;
};

}  // namespace pippin::kv
