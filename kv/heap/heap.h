#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "kv/heap/collection_scheduler.h"
#include "kv/heap/free_lists.h"
#include "kv/heap/reclaimer.h"
#include "kv/heap/write_throttle.h"

namespace pippin::kv {

/// One core's allocator of the remote memory for records and indexes.
///
/// A chunk is allocated, published in a slot, unlinked, and *retired* to the `Reclaimer`. Once no
/// reader can be left, it is free again for the core that retired it, so an update costs no verb
/// for its memory. Fresh memory comes from the node in *grants*, or from the gaps of `Blocks`.
///
/// No core ever gives memory back. Instead a `Collector` *condemns* blocks; every core then drops
/// what it holds in them, and whatever no index points to becomes free for all. So it makes no
/// difference whether a core hoards, closes or dies, and dropping a chunk is always safe.
class Heap final : private Reclaimer::Listener {
 public:
  static constexpr std::uint64_t kLargestGrant = 2 * kMiB;

  /// While one exists, every allocation may use the reserve. Loading a checkpoint needs that,
  /// because its keys may not pack quite as tightly as they did before.
  class ReserveWaiver {
   public:
    /// `packs_tightly` is for a node that the checkpoint may nearly fill.
    ReserveWaiver(Heap& heap, bool packs_tightly) : heap_{heap} {
      ++heap.waivers_;
      heap.packs_tightly_ = packs_tightly;
    }
    ReserveWaiver(const ReserveWaiver&) = delete;
    ReserveWaiver& operator=(const ReserveWaiver&) = delete;
    ~ReserveWaiver() { --heap_.waivers_; }

   private:
    Heap& heap_;
  };

  /// Parks.
  Heap(rdma::Connection& connection, const Root& root, Duration reclaim_timeout);

  void start(MemoryPressureHandler& handler);

  /// No operation may be running. Parks.
  void stop() noexcept;

  /// Never parks. If the result has no chunk, call `obtain` or `WriteThrottle::allocate`.
  Allocation try_allocate(SizeClass size_class) {
    if (reclaimer_.is_backlogged() || next_version_ == version_limit_) [[unlikely]]
      return {};
    return {free_.take(size_class), next_version_++};
  }

  /// Parks, but waits for no other client, so the caller may hold a `Pin`. The result may have no
  /// chunk.
  Allocation obtain(SizeClass size_class, Reserve reserve = Reserve::kKeep);

  /// As `FreeLists::peek`.
  Chunk peek(SizeClass size_class, std::size_t later) const {
    return free_.peek(size_class, later);
  }

  /// Grows whenever a collection may take what this core has allocated and not yet published. A
  /// chunk may be written or published only under a `Pin` during which this number is still what it
  /// was at the allocation.
  std::uint64_t invalidations() const { return invalidations_; }

  /// Frees a chunk that was never in an index, and was allocated when `invalidations()` was
  /// `as_of`.
  void free(Chunk chunk, std::uint64_t as_of) {
    as_of == invalidations_ ? put_back(chunk) : abandon(chunk);
  }

  /// Leaves a chunk to the collector.
  void abandon(Chunk chunk) { abandoned_bytes_ += chunk.size(); }

  bool is_reserve_waived() const { return waivers_ != 0; }
  /// Whether an index should save memory at the price of slower look-ups.
  bool packs_tightly() const { return is_reserve_waived() && packs_tightly_; }
  Reserve allowed(Reserve asked) const {
    if (is_reserve_waived()) return Reserve::kUse;
    return keeps_headroom() ? asked : std::max(asked, Reserve::kUseHeadroom);
  }

  /// Whether ordinary allocations leave the headroom alone.
  bool keeps_headroom() const {
    return blocks_.headroom() != 0 && !slack_at_release_ && !is_reserve_waived();
  }

  /// Makes the headroom ordinary memory, until the next collection.
  void release_headroom() {
    if (keeps_headroom()) slack_at_release_ = reclaimer_.global_state().slack;
  }

  /// Whether a collection was under way in the reclaimer's last round.
  bool is_being_collected() const { return collection_ % 2 != 0; }

  /// About how many bytes of the node's heap are in use. Parks.
  std::uint64_t ask_for_used_bytes() const;
  /// About how many bytes a collection could make available, with those that already are. Parks.
  std::uint64_t ask_for_free_bytes() const;
  std::uint64_t granted_bytes() const { return granted_bytes_; }

  /// For a simulation: `watcher` is told of memory as soon as anybody may write to it.
  void watch_frees(std::function<void(rdma::Extent)> watcher) { watcher_ = std::move(watcher); }
  void tell_watcher(rdma::Extent freed) const {
    if (watcher_) watcher_(freed);
  }

  Reclaimer& reclaimer() { return reclaimer_; }
  const Reclaimer& reclaimer() const { return reclaimer_; }
  WriteThrottle& throttle() { return throttle_; }
  const WriteThrottle& throttle() const { return throttle_; }
  Blocks& blocks() { return blocks_; }
  const Root& root() const { return root_; }
  MemoryPressureHandler& handler() const { return *handler_; }

 private:
  void on_global_state(const GlobalState& state, bool was_idle) override;
  void on_round() override;
  Reclaimer::Freed on_reclaimed(std::span<const Chunk> chunks) override;
  Time next_round_when_idle() const override { return collections_.next_check(); }

  FreeLists& lists_for(Reserve reserve);
  bool refill(SizeClass size_class, Reserve reserve);
  bool take_grant(SizeClass size_class, Reserve reserve);
  void add_gap(FreeLists& lists, rdma::Extent gap) const;
  void put_back(Chunk chunk);
  void drop_condemned_retirees();
  std::uint64_t ask_for_free_bytes_in_heap() const;
  std::uint64_t slack() const;

  std::uint64_t next_version_ = 0;
  std::uint64_t version_limit_ = 0;
  std::uint64_t invalidations_ = 0;
  Reclaimer reclaimer_;
  FreeLists free_;
  // What this core has taken of the node's headroom, and of its reserve.
  std::unique_ptr<FreeLists> headroom_;
  std::unique_ptr<FreeLists> reserve_;
  std::uint64_t owed_to_reserve_ = 0;
  unsigned waivers_ = 0;
  bool packs_tightly_ = false;
  std::optional<std::int64_t> slack_at_release_;

  rdma::Connection& connection_;
  const Root& root_;
  Blocks blocks_;
  MemoryPressureHandler* handler_ = nullptr;
  WriteThrottle throttle_{connection_, *this};
  CollectionScheduler collections_{connection_, *this};

  std::uint64_t grant_size_;
  std::uint64_t granted_bytes_ = 0;
  bool is_refilling_ = false;
  sched::WaitList awaiting_refill_{connection_.scheduler()};

  std::uint64_t collection_ = 0;
  Bitmap condemned_;
  std::uint64_t abandoned_bytes_ = 0;
  std::function<void(rdma::Extent)> watcher_;
};

}  // namespace pippin::kv
