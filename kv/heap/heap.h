#pragma once

#include <exception>
#include <functional>
#include <string>
#include <vector>

#include "kv/heap/allocator.h"
#include "kv/heap/blocks.h"
#include "kv/heap/change_log.h"
#include "kv/heap/epochs.h"
#include "sched/wait_list.h"

namespace pippin::kv {

/// One core's share of the memory for records and indexes.
///
/// A chunk is allocated, published in a slot, unlinked, *retired*, and once no reader can be left,
/// free again for the core that retired it. So updates cost no verb for their memory. A keeper
/// fiber does the rounds of `Epochs`.
///
/// No core ever gives memory back. A `Collector` *condemns* blocks; every core then drops what it
/// holds in them, and whatever no index points to is free for all. So it is the same whether a core
/// hoards, closes or dies, and dropping a chunk is always safe.
class Heap {
 public:
  static constexpr std::uint64_t kLargestGrant = 2 * kMiB;

  /// Where a new record goes, and a version that no other write has.
  struct Allocation {
    Chunk chunk;
    std::uint64_t version = 0;
  };

  /// What a heap that runs short can turn to. Both park.
  class Relief {
   public:
    virtual ~Relief() = default;

    /// Whether the store allows `evict`.
    virtual bool evicts() const { return false; }

    /// Removes about so many bytes of keys, if the store allows that. Returns whether it did.
    virtual bool evict(std::uint64_t /*bytes*/) { return false; }

    /// Removes all keys that have expired. Returns whether there were any, and lowers `next_expiry`
    /// to that of the first that is left.
    virtual bool remove_expired(std::uint64_t& next_expiry) = 0;

    /// Returns whether there may now be room for a chunk of the class.
    virtual bool collect(SizeClass wanted, bool is_urgent, Reserve reserve) = 0;
  };

  /// The `Errc::kFull` of a heap.
  struct NoRoom : Error {
    NoRoom(const std::string& message, const Heap& full)
        : Error{Errc::kFull, message}, heap{&full} {}

    const Heap* heap;
  };

  /// While one exists, no chunk that its fiber finds in the index is reused.
  class Pin {
   public:
    /// For a fiber that may hold another. Under it, change no slot while `is_gated()`.
    struct PastTheGate {};

    /// Parks if the core has been idle, or while a snapshot begins.
    explicit Pin(Heap& heap) {
      if (heap.epochs_.open() == nullptr) [[unlikely]]
        heap.wait_at_gate();
      cohort_ = heap.epochs_.open();
      ++cohort_->started;
    }

    Pin(Heap& heap, PastTheGate /*tag*/) {
      heap.wait_for_announcement();
      cohort_ = heap.epochs_.newest();
      ++cohort_->started;
    }
    Pin(const Pin&) = delete;
    Pin& operator=(const Pin&) = delete;
    ~Pin() { ++cohort_->ended; }

    /// A chunk that was found under one pin is not reused while another has the same epoch.
    Epochs::Epoch epoch() const { return cohort_->epoch; }

    /// Whether it holds back an epoch that the core could otherwise leave.
    bool is_stale(const Heap& heap) const { return cohort_ != heap.epochs_.open(); }

   private:
    Epochs::Cohort* cohort_;
  };

  /// While one exists the core does not go idle, so that others find out if it stands still.
  class Presence {
   public:
    /// Parks if the core has been idle.
    explicit Presence(Heap& heap) : heap_{heap} {
      heap.wait_for_announcement();
      ++heap.presences_;
    }
    Presence(const Presence&) = delete;
    Presence& operator=(const Presence&) = delete;
    ~Presence() { --heap_.presences_; }

   private:
    Heap& heap_;
  };

  /// While one exists, every allocation may use the reserve. It is for loading a checkpoint, whose
  /// keys may not pack quite as they did.
  class ReserveWaiver {
   public:
    explicit ReserveWaiver(Heap& heap) : heap_{heap} { ++heap.waivers_; }
    ReserveWaiver(const ReserveWaiver&) = delete;
    ReserveWaiver& operator=(const ReserveWaiver&) = delete;
    ~ReserveWaiver() { --heap_.waivers_; }

   private:
    Heap& heap_;
  };

  /// Parks.
  Heap(rdma::Connection& connection, const Root& root, Duration reclaim_timeout);

  void start(Relief& relief);

  /// No operation may be running. Parks.
  void stop() noexcept;
  bool is_stopping() const { return stopping_; }
  bool is_reserve_waived() const { return waivers_ != 0; }

  /// Whether a snapshot waits for all commits to end.
  bool is_gated() const { return epochs_.open() != epochs_.newest(); }

  /// Parks until it does not. The caller must hold no `Pin`.
  void wait_at_gate();

  /// As `ChangeLog::note`.
  [[gnu::always_inline]] void note_commit(std::uint16_t store, SlotWord old, SlotWord next) {
    log_.note(store, old, next);
  }

  /// Never parks. Its chunk is none if `obtain` or `allocate` is needed.
  Allocation try_allocate(SizeClass size_class) {
    if (retired_bytes_ >= retired_limit_ || next_version_ == version_limit_) [[unlikely]]
      return {};
    return {allocator_.take(size_class), next_version_++};
  }

  /// As `Allocator::peek`.
  Chunk peek(SizeClass size_class, std::size_t later) const {
    return allocator_.peek(size_class, later);
  }

  /// Parks, but waits for no other client, so the caller may hold a `Pin`. Its chunk may be none.
  Allocation obtain(SizeClass size_class, Reserve reserve = Reserve::kKeep);

  /// May wait for reclamation, so the caller must hold no `Pin`. Throws `Errc::kFull`, or
  /// `Errc::kTimedOut` naming the client that holds reclamation up.
  Allocation allocate(SizeClass size_class, Reserve reserve = Reserve::kKeep);

  /// Throws `NoRoom`, and counts that on the node. Parks.
  [[noreturn]] void refuse(std::uint64_t bytes) const;

  /// Grows whenever a collection may take what this core had allocated. An allocation may be
  /// written or published only under a `Pin` during which this has had its old value.
  std::uint64_t purges() const { return purges_; }

  /// For a chunk that was never in the index, and was allocated when `purges()` was `as_of`.
  void free(Chunk chunk, std::uint64_t as_of) { as_of == purges_ ? shelve(chunk) : abandon(chunk); }

  /// For a chunk that this fiber has unlinked, while it still holds its `Pin`.
  [[gnu::always_inline]] void retire(Chunk chunk) {
    retired_.push_back(chunk);
    retired_bytes_ += chunk.size();
  }

  /// The same for a part of an index, which caches may remember. It stays as it is until every core
  /// has a new `generation()`.
  void retire_part(Chunk chunk) {
    dead_parts_.push_back(chunk);
    dead_part_bytes_ += chunk.size();
  }

  /// Leaves a chunk to the collector.
  void abandon(Chunk chunk) { abandoned_bytes_ += chunk.size(); }

  /// Under a `Pin`, an address inside an index is good if this has not changed since before the
  /// look-up that found it began.
  std::uint64_t generation() const { return generation_; }

  /// Parks until every operation that is running now, on any client, has ended, and every client
  /// has heeded the notices. Throws as `allocate` does.
  void await_grace();

  /// The two halves of that, for a caller that holds a `Pin`. They leave out this core.
  std::uint64_t begin_grace();
  void await_grace_of_others(std::uint64_t grace);

  /// Whether another client had operations when this core last looked.
  bool are_others_busy() const { return are_others_busy_; }

  /// About how many bytes of the heap are in use. Parks.
  std::uint64_t ask_for_used_bytes() const;

  /// For a simulation: `watcher` is told of memory as soon as anybody may write to it.
  void watch_frees(std::function<void(rdma::Extent)> watcher) { watcher_ = std::move(watcher); }
  void tell_watcher(rdma::Extent freed) const {
    if (watcher_) watcher_(freed);
  }

  Blocks& blocks() { return blocks_; }
  const Root& root() const { return root_; }

  /// How often a writer of this core has found no room, and turned to the collector.
  std::uint64_t urgent_collections() const { return urgent_collections_; }

  std::uint64_t granted_bytes() const { return granted_bytes_; }
  std::uint64_t retired_bytes() const { return retired_bytes_; }
  std::uint64_t retired_limit() const { return retired_limit_; }

 private:
  /// The first `count` chunks that were ever retired are free, and the first `graces` are over,
  /// once no announcement is below `epoch`.
  struct Seal {
    Epochs::Epoch epoch = 0;
    std::uint64_t count = 0;
    std::uint64_t graces = 0;
    Time since{};
  };

  /// How long a client has held up the same seal, and how often the node was asked to cut it off.
  struct Stall {
    Epochs::Laggard laggard;
    Duration length{};
    unsigned expulsions = 0;
  };

  /// The latest time that chunks were reclaimed, and the size of the largest.
  struct Harvest {
    Time when{};
    std::size_t largest = 0;
  };

  /// The latest collection that left no room, which is not worth repeating at once.
  struct Defeat {
    Time until{};
    std::size_t size = 0;
    Reserve reserve = Reserve::kKeep;
    std::int64_t slack = 0;
  };

  // For writers, in heap.cc.
  void check_keeper() const;
  void check_for_laggard() const;
  void wait_for_announcement();
  void await_room();
  void await_keeper(const std::uint64_t& passed, std::uint64_t grace);
  Reserve allowed(Reserve asked) const { return is_reserve_waived() ? Reserve::kUse : asked; }
  Allocator& allocator_for(Reserve reserve);
  bool restock(SizeClass size_class, Reserve reserve);
  bool take_grant(SizeClass size_class, Reserve reserve);
  void keep_gap(Allocator& allocator, rdma::Extent gap) const;
  void shelve(Chunk chunk);
  std::uint64_t bearable_slack() const;
  void collect_in_background(SizeClass wanted);
  bool make_room(SizeClass size_class, Reserve reserve);
  std::int64_t settled_slack();
  std::uint64_t retired_count() const { return passed_.count + retired_.size(); }

  // For the keeper, in keeper.cc.
  void keep();
  void work_until_idle();
  void do_round();
  void deal_with_laggards(Epochs::Epoch oldest_of_others);
  void watch_slack();
  void retire_dead_parts();
  void heed_notices(bool was_idle);
  void drop_condemned_retirees();
  void harvest(const Seal& seal);
  void report_slack();

  std::uint64_t retired_bytes_ = 0;
  std::uint64_t retired_limit_;
  std::uint64_t next_version_ = 0;
  std::uint64_t version_limit_ = 0;
  std::uint64_t purges_ = 0;
  std::uint64_t generation_ = 0;
  std::vector<Chunk> retired_;  // None in the place of each that was dropped.
  ChangeLog log_;
  Epochs epochs_;
  Allocator allocator_;
  std::unique_ptr<Allocator> reserve_;  // What it has taken of the node's reserve.
  std::uint64_t owed_to_reserve_ = 0;

  rdma::Connection& connection_;
  sched::Scheduler& scheduler_;
  const Root& root_;
  Blocks blocks_;
  Relief* relief_ = nullptr;
  Duration reclaim_timeout_;
  std::uint64_t grant_size_;
  std::uint64_t granted_bytes_ = 0;
  sched::Turnstile restocking_;
  sched::Turnstile making_room_;
  std::uint64_t reliefs_ = 0;
  std::uint64_t urgent_collections_ = 0;
  Defeat defeat_;
  sched::Family background_;

  std::vector<Chunk> dead_parts_;
  std::uint64_t dead_part_bytes_ = 0;
  bool wants_dead_parts_ = false;
  std::uint64_t collection_ = 0;
  Bitmap condemned_;
  std::uint64_t abandoned_bytes_ = 0;
  std::uint64_t reported_slack_ = 0;

  std::vector<Seal> seals_;
  Seal passed_;
  std::uint64_t graces_ = 0;
  std::uint64_t graces_of_others_ = 0;  // Those that are over, but for this core's own pins.
  bool are_others_busy_ = false;
  SnapshotWord::Phase snapshot_{};
  std::uint64_t heap_size_ = 0;  // As this core has last heard.
  Time next_look_at_slack_ = sched::kNever;
  std::uint64_t harvested_bytes_ = 0;  // Since the last look.
  unsigned presences_ = 0;
  unsigned waivers_ = 0;
  Harvest last_harvest_;
  Epochs::Epoch stalled_at_ = 0;
  std::vector<Stall> stalls_;
  bool is_awaited_ = false;  // Since the last inquiry, a fiber has waited for the keeper.
  Time next_inquiry_{};
  bool stopping_ = false;
  std::function<void(rdma::Extent)> watcher_;
  std::exception_ptr keeper_failure_;
  sched::WaitList keeper_;
  sched::WaitList awaiting_keeper_;
  sched::WaitList short_of_room_;
  bool has_lookout_ = false;
  sched::Family keeper_family_;
};

}  // namespace pippin::kv
