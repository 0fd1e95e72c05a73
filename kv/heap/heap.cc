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
      log_{connection, root},
      epochs_{connection, root},
      connection_{connection},
      scheduler_{connection.scheduler()},
      root_{root},
      blocks_{connection, root},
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

void Heap::wait_at_gate() {
  while (epochs_.open() == nullptr) {
    wait_for_announcement();
    check_keeper();
    if (is_gated()) awaiting_keeper_.wait();
  }
}

void Heap::await_grace() { await_keeper(passed_.graces, ++graces_); }

std::uint64_t Heap::begin_grace() {
  keeper_.wake_one();
  return ++graces_;
}

void Heap::await_grace_of_others(std::uint64_t grace) { await_keeper(graces_of_others_, grace); }

void Heap::await_keeper(const std::uint64_t& passed, std::uint64_t grace) {
  const Time started = scheduler_.now();
  wait_for_announcement();
  while (passed < grace) {
    check_keeper();
    if (stopping_) fail(Errc::kCancelled, "the store is closing");
    if (scheduler_.now() - started >= 5 * kGlance) check_for_laggard();
    is_awaited_ = true;
    awaiting_keeper_.wait(scheduler_.now() + kGlance);
  }
}

std::uint64_t Heap::ask_for_used_bytes() const {
  const auto slack = static_cast<std::int64_t>(rdma::read_word(connection_, root_.slack()));
  const std::uint64_t free = blocks_.listed_bytes(blocks_.read_summaries()) +
                             static_cast<std::uint64_t>(std::max<std::int64_t>(slack, 0));
  const std::uint64_t size = blocks_.ask_for_heap().size;
  return size - std::min(free, size);
}

Heap::Allocation Heap::allocate(SizeClass size_class, Reserve reserve) {
  const Time started = scheduler_.now();
  const WakesNextOnLeaving courtesy{short_of_room_};
  std::optional<std::uint64_t> awaited;  // How many chunks were retired when none could be had.
  for (const std::uint64_t last_collection = urgent_collections_ + kMostCollections;;) {
    check_keeper();
    if (retired_bytes_ < retired_limit_) {
      if (const Allocation made = obtain(size_class); made.chunk) return made;
      // To evict costs less than the collection that would fill the reserve again.
      if (reserve == Reserve::kUse && relief_ != nullptr && !relief_->evicts()) {
        if (const Allocation made = obtain(size_class, reserve); made.chunk) return made;
      }
      if (!awaited) awaited = retired_count();
      const Time now = scheduler_.now();
      // While chunks of this size come and go, other writers were merely quicker.
      const bool outrun = last_harvest_.largest >= size_class.bytes() && !retired_.empty() &&
                          now < last_harvest_.when + kGlance && now - started < reclaim_timeout_;
      if (passed_.count >= *awaited && !outrun) {
        short_of_room_.wake_one();  // There may be no lookout while this parks.
        if (urgent_collections_ > last_collection || !make_room(size_class, allowed(reserve)))
          break;
        awaited.reset();
        continue;
      }
    }
    if (scheduler_.now() - started >= 5 * kGlance) check_for_laggard();  // It may just have woken.
    await_room();
  }
  const Allocation made = obtain(size_class, reserve);
  if (made.chunk) return made;
  refuse(size_class.bytes());
}

/// One writer is the lookout, and the others look again one by one. If thousands did so at every
/// glance, the operations whose pins hold the memory would find no time to end.
void Heap::await_room() {
  if (std::exchange(has_lookout_, true)) {
    short_of_room_.wait();
    return;
  }
  is_awaited_ = true;
  awaiting_keeper_.wait(scheduler_.now() + kGlance);
  has_lookout_ = false;
  short_of_room_.wake_one();
}

void Heap::refuse(std::uint64_t bytes) const {
  rdma::fetch_and_add(connection_, root_.refusals(), 1);
  throw NoRoom{fmt::format("the memory node of {} has no room for {} more; raise --memory "
                           "(Options::memory), or erase "
                           "keys. A store with Options::evict does that itself, for values up to "
                           "an eighth of the node",
                           format_size(connection_.membership().region_size), format_size(bytes)),
               *this};
}

// It is for a laggard that the node cannot cut off. The time counts from the stall, so that writers
// who take turns do not each wait it out.
void Heap::check_for_laggard() const {
  const auto stall = std::ranges::find_if(stalls_, [this](const Stall& each) {
    return each.length >= reclaim_timeout_ && each.expulsions > 2;
  });
  if (stall == stalls_.end()) return;
  fail(Errc::kTimedOut,
       "the memory of old records cannot be reused, because {} has not moved on for {} ms; resume "
       "or end it, keep its fibers from blocking their core, or raise Options::reclaim_timeout",
       stall->laggard.process, reclaim_timeout_ / 1ms);
}

Allocator& Heap::allocator_for(Reserve reserve) {
  if (reserve == Reserve::kKeep) return allocator_;
  if (!reserve_) reserve_ = std::make_unique<Allocator>();
  return *reserve_;
}

// What is freed goes back to the reserve first, or writers would use that up.
void Heap::shelve(Chunk chunk) {
  if (owed_to_reserve_ == 0) [[likely]]
    return allocator_.put(chunk);
  owed_to_reserve_ -= std::min<std::uint64_t>(chunk.size(), owed_to_reserve_);
  reserve_->put(chunk);
}

Heap::Allocation Heap::obtain(SizeClass size_class, Reserve reserve) {
  // Without it, a collection could pass between a grant and its use.
  const Pin pin{*this, Pin::PastTheGate{}};
  const std::scoped_lock turn{restocking_};
  for (bool raises_reserve = blocks_.reserve_added_by(size_class) != 0;;) {
    if (next_version_ == version_limit_) {
      // No version is 0, which stands for an absent key.
      const std::uint64_t first =
          rdma::fetch_and_add(connection_, root_.next_version(), kVersionsAtOnce) + 1;
      next_version_ = first;
      version_limit_ = first + kVersionsAtOnce;
    }
    if (const Chunk chunk = allocator_for(reserve).take(size_class)) {
      if (std::exchange(raises_reserve, false)) {
        // A collection may begin while this parks, and must be able to take the chunk away.
        allocator_for(reserve).put(chunk);
        blocks_.raise_reserve_for(size_class);
        continue;
      }
      if (reserve == Reserve::kUse) owed_to_reserve_ += chunk.size();
      return {chunk, next_version_++};
    }
    if (!restock(size_class, reserve)) return {};
  }
}

bool Heap::restock(SizeClass size_class, Reserve reserve) {
  Allocator& allocator = allocator_for(reserve);
  return blocks_.take(size_class, condemned_, collection_, allowed(reserve),
                      [&](rdma::Extent gap) { keep_gap(allocator, gap); }) ||
         take_grant(size_class, reserve) || allocator.break_up_larger_than(size_class);
}

bool Heap::take_grant(SizeClass size_class, Reserve reserve) {
  // Grants grow with what the core has taken, so one that soon closes leaves little of its last.
  const std::uint64_t usual = reserve == Reserve::kUse
                                  ? std::max(reserve_of(connection_) / 16, size_class.bytes())
                                  : std::clamp(std::max(granted_bytes_, 8 * size_class.bytes()),
                                               kSmallestGrant, grant_size_);
  // A large chunk gets a grant of its own, lest most of a shared one be left over.
  const rdma::NodeReply reply = connection_.ask(
      {.kind = rdma::NodeRequest::Kind::kAllocate,
       .size = size_class.bytes() > grant_size_ / 8 ? size_class.bytes() : usual,
       .least = size_class.bytes(),
       .spare = allowed(reserve) == Reserve::kUse ? 0 : blocks_.ask_for_reserve(size_class)});
  if (reply.found == 0) return false;
  granted_bytes_ += reply.extent.size;
  keep_gap(allocator_for(reserve), reply.extent);
  heap_size_ = reply.extent.start.offset;
  // Nobody counts the slack during a collection, which does not end if its collector has died.
  if (std::cmp_greater_equal(epochs_.notices().slack, bearable_slack()) || collection_ % 2 != 0)
    collect_in_background(size_class);
  return true;
}

void Heap::keep_gap(Allocator& allocator, rdma::Extent gap) const {
  rdma::Extent kept;
  blocks_.for_each_piece(gap, [&](std::size_t block, rdma::Extent piece) {
    if (condemned_.size() != 0 && condemned_.test(block)) {
      allocator.add_gap(std::exchange(kept, {}));
    } else {
      kept = {kept.start ? kept.start : piece.start, kept.size + piece.size};
    }
  });
  allocator.add_gap(kept);
}

/// With more than this, the heap is far larger than what is in use.
std::uint64_t Heap::bearable_slack() const {
  return std::max(heap_size_ / 4, std::min(connection_.membership().region_size / 4, 64 * kMiB));
}

void Heap::collect_in_background(SizeClass wanted) {
  if (!background_.has_ended() || stopping_ ||
      root_.clock().now_ms() < epochs_.notices().next_collection)
    return;
  scheduler_.spawn(background_, {sched::Role::kService}, [this, wanted] {
    set_fiber_name("heap collector");
    try {
      relief_->collect(wanted, /*is_urgent=*/false, Reserve::kKeep);
    } catch (const Error&) {
      // A writer that needs the memory will meet the same obstacle, and report it.
    }
  });
}

/// Returns whether it is worth looking for a chunk again.
bool Heap::make_room(SizeClass size_class, Reserve reserve) {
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
  if (started < defeat_.until && size >= defeat_.size && reserve <= defeat_.reserve &&
      settled_slack() <= defeat_.slack) {
    return false;
  }
  ++urgent_collections_;
  const bool has_room = relief_->collect(size_class, /*is_urgent=*/true, reserve);
  blocks_.forget();
  if (has_room) {
    if (size >= defeat_.size) defeat_ = {};  // With the slack now gone, it would apply again.
    return relieved();
  }
  std::uint64_t next_expiry = root_.clock().now_ms() + 1h / 1ms;
  if (relief_->remove_expired(next_expiry) || (may_evict && relief_->evict(region / 16)))
    return relieved();
  const Time ended = scheduler_.now();
  const Duration until_expiry = std::chrono::milliseconds{next_expiry} - root_.clock().now();
  defeat_ = {ended + std::min(8 * (ended - started), until_expiry), size, reserve, settled_slack()};
  return false;
}

/// The slack, once every client has had a round to report its own.
std::int64_t Heap::settled_slack() {
  await_grace();
  return static_cast<std::int64_t>(rdma::read_word(connection_, root_.slack()));
}

}  // namespace pippin::kv
