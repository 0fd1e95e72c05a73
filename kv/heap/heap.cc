#include "kv/heap/heap.h"

#include <mutex>

#include <pippin/size.h>

#include "base/fail.h"
#include "rdma/batch.h"

namespace pippin::kv {
namespace {

using namespace std::chrono_literals;

constexpr std::uint64_t kSmallestGrant = 16 * kKiB;
constexpr std::uint64_t kVersionsAtOnce = 1 << 20;

/// How often a writer that waits for the keeper looks whether it should give up.
constexpr Duration kGlance = 10ms;

/// A writer gives up when others have taken this many collections' yield before it could.
constexpr unsigned kMostCollections = 64;

struct WakesNextOnLeaving {
  ~WakesNextOnLeaving() { line.wake_one(); }

  sched::WaitList& line;
};

}  // namespace

Heap::Heap(rdma::Connection& connection, const Root& root, Duration reclaim_timeout)
    : retired_limit_{std::min(connection.membership().region_size / 8, 256 * kMiB)},
      epochs_{connection, root},
      connection_{connection},
      scheduler_{connection.scheduler()},
      root_{root},
      blocks_{connection},
      reclaim_timeout_{reclaim_timeout},
      grant_size_{std::clamp(std::bit_floor(connection.membership().region_size / 128),
                             kSmallestGrant, kLargestGrant)},
      restocking_{scheduler_},
      making_room_{scheduler_},
      keeper_{scheduler_},
      awaiting_keeper_{scheduler_},
      short_of_room_{scheduler_} {}

void Heap::check_keeper() const {
  if (keeper_failure_) std::rethrow_exception(keeper_failure_);
}

void Heap::wait_for_announcement() {
  while (epochs_.newest() == nullptr) {
    check_keeper();
    keeper_.wake_one();
    awaiting_keeper_.wait();
  }
}

void Heap::await_grace() {
  const std::uint64_t own = ++graces_;
  const Time started = scheduler_.now();
  for (wait_for_announcement(); passed_.graces < own;) {
    check_keeper();
    if (stopping_) fail(Errc::kCancelled, "the store is closing");
    if (scheduler_.now() - started >= 5 * kGlance) check_for_laggard();
    awaiting_keeper_.wait(scheduler_.now() + kGlance);
  }
}

Heap::Allocation Heap::allocate(SizeClass size_class) {
  const Time started = scheduler_.now();
  const WakesNextOnLeaving courtesy{short_of_room_};
  std::optional<std::uint64_t> awaited;  // How many chunks were retired when none could be had.
  for (const std::uint64_t last_collection = urgent_collections_ + kMostCollections;;) {
    check_keeper();
    if (retired_bytes_ < retired_limit_) {
      if (const Allocation made = obtain(size_class); made.chunk) return made;
      if (!awaited) awaited = retired_count();
      const Time now = scheduler_.now();
      // While chunks of this size come and go, other writers were merely quicker.
      const bool outrun = last_harvest_.largest >= size_class.bytes() && !retired_.empty() &&
                          now < last_harvest_.when + kGlance && now - started < reclaim_timeout_;
      if (passed_.count >= *awaited && !outrun) {
        short_of_room_.wake_one();  // There may be no lookout while this parks.
        if (urgent_collections_ > last_collection || !make_room(size_class)) break;
        awaited.reset();
        continue;
      }
    }
    if (scheduler_.now() - started >= 5 * kGlance) check_for_laggard();  // It may just have woken.
    await_room();
  }
  refuse(size_class.bytes());
}

/// One writer is the lookout, and the others look again one by one. If thousands did so at every
/// glance, the operations whose pins hold the memory would find no time to end.
void Heap::await_room() {
  if (std::exchange(has_lookout_, true)) {
    short_of_room_.wait();
    return;
  }
  awaiting_keeper_.wait(scheduler_.now() + kGlance);
  has_lookout_ = false;
  short_of_room_.wake_one();
}

void Heap::refuse(std::uint64_t bytes) const {
  fail(Errc::kFull,
       "the memory node of {} has no room for {} more; raise --memory (Options::memory), or erase "
       "keys. A store with Options::evict does that itself, for values up to an eighth of the node",
       format_size(connection_.membership().region_size), format_size(bytes));
}

// The time counts from the stall, so that writers who take turns do not each wait it out.
void Heap::check_for_laggard() const {
  if (laggard_.empty() || scheduler_.now() - seals_.front().since < reclaim_timeout_) return;
  fail(Errc::kTimedOut,
       "the memory of old records cannot be reused, because {} has not moved on for {} ms; resume "
       "or end it, keep its fibers from blocking their core, or raise Options::reclaim_timeout",
       laggard_, reclaim_timeout_ / 1ms);
}

Heap::Allocation Heap::obtain(SizeClass size_class) {
  const Pin pin{*this};  // Or a collection could pass between a grant and its use.
  const std::scoped_lock turn{restocking_};
  for (;;) {
    if (next_version_ == version_limit_) {
      // No version is 0, which stands for an absent key.
      const std::uint64_t first =
          rdma::fetch_and_add(connection_, root_.next_version(), kVersionsAtOnce) + 1;
      next_version_ = first;
      version_limit_ = first + kVersionsAtOnce;
    }
    if (const Chunk chunk = allocator_.take(size_class)) return {chunk, next_version_++};
    if (!restock(size_class)) return {};
  }
}

bool Heap::restock(SizeClass size_class) {
  return blocks_.take(size_class, condemned_, collection_,
                      [this](rdma::Extent gap) { keep_gap(gap); }) ||
         take_grant(size_class) || allocator_.break_up_larger_than(size_class);
}

bool Heap::take_grant(SizeClass size_class) {
  // Grants grow with what the core has taken, so one that soon closes leaves little of its last.
  const std::uint64_t usual =
      std::clamp(std::max(granted_bytes_, 8 * size_class.bytes()), kSmallestGrant, grant_size_);
  // A large chunk gets a grant of its own, lest most of a shared one be left over.
  const rdma::NodeReply reply =
      connection_.ask({.kind = rdma::NodeRequest::Kind::kAllocate,
                       .size = size_class.bytes() > grant_size_ / 8 ? size_class.bytes() : usual,
                       .least = size_class.bytes()});
  if (reply.found == 0) return false;
  granted_bytes_ += reply.extent.size;
  keep_gap(reply.extent);
  consider_collecting(size_class, reply.extent.start.offset);
  return true;
}

void Heap::keep_gap(rdma::Extent gap) {
  rdma::Extent kept;
  blocks_.for_each_piece(gap, [&](std::size_t block, rdma::Extent piece) {
    if (condemned_.size() != 0 && condemned_.test(block)) {
      allocator_.add_gap(std::exchange(kept, {}));
    } else {
      kept = {kept.start ? kept.start : piece.start, kept.size + piece.size};
    }
  });
  allocator_.add_gap(kept);
}

/// Keeps the heap from growing far beyond what is in use.
void Heap::consider_collecting(SizeClass wanted, std::uint64_t heap_size) {
  const Notices& notices = epochs_.notices();
  const std::uint64_t bearable =
      std::max(heap_size / 4, std::min(connection_.membership().region_size / 4, 64 * kMiB));
  // Nobody counts the slack during a collection, which does not end if its collector has died.
  const bool is_due = notices.slack >= static_cast<std::int64_t>(bearable) || collection_ % 2 != 0;
  if (!is_due || !background_.has_ended() || stopping_ ||
      calendar_ms(scheduler_) < notices.next_collection)
    return;
  scheduler_.spawn(background_, {sched::Role::kService}, [this, wanted] {
    set_fiber_name("heap collector");
    try {
      relief_->collect(wanted, /*is_urgent=*/false);
    } catch (const Error&) {
      // A writer that needs the memory will meet the same obstacle, and report it.
    }
  });
}

/// Returns whether it is worth looking for a chunk again.
bool Heap::make_room(SizeClass size_class) {
  const std::uint64_t reliefs_before = reliefs_;
  const std::scoped_lock turn{making_room_};
  if (reliefs_ != reliefs_before) return true;
  const auto relieved = [this] { return ++reliefs_ != 0; };

  const std::uint64_t region = connection_.membership().region_size;
  const std::size_t size = size_class.bytes();
  if (size >= region) return false;
  if (!dead_parts_.empty()) {
    wants_dead_parts_ = true;
    await_grace();
    return relieved();
  }
  // Evicted chunks serve as they are, as long as sizes stay alike. Those that do not add up.
  // For a larger chunk, all keys might go and leave no gap between the parts that cannot move.
  const bool may_evict = size <= region / 8;
  if (may_evict && collection_ % 2 == 0 &&
      epochs_.notices().slack < static_cast<std::int64_t>(region / 16) &&
      relief_->evict(std::max(2 * size, std::min(region / 128, 4 * kMiB)))) {
    return relieved();
  }

  const Time started = scheduler_.now();
  if (started < defeat_.until && size >= defeat_.size && settled_slack() <= defeat_.slack) {
    return false;
  }
  ++urgent_collections_;
  if (relief_->collect(size_class, /*is_urgent=*/true)) {
    if (size >= defeat_.size) defeat_ = {};  // With the slack now gone, it would apply again.
    return relieved();
  }
  if (may_evict && relief_->evict(region / 16)) return relieved();
  const Time ended = scheduler_.now();
  defeat_ = {ended + 8 * (ended - started), size, settled_slack()};
  return false;
}

/// The slack, once every client has had a round to report its own.
std::int64_t Heap::settled_slack() {
  await_grace();
  return static_cast<std::int64_t>(rdma::read_word(connection_, root_.slack()));
}

}  // namespace pippin::kv
