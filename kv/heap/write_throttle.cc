#include "kv/heap/write_throttle.h"

#include <mutex>

#include <pippin/sched/fiber.h>
#include <pippin/size.h>

#include "base/scope_guard.h"
#include "kv/heap/heap.h"
#include "rdma/batch.h"

namespace pippin::kv {
namespace {

using namespace std::chrono_literals;

/// A writer that has waited so long for eviction or reclamation draws on the headroom.
constexpr Duration kLongestWait = 3ms;

/// When a collection begins, all cores together may draw 33 MB a second. Each eighth of the
/// headroom that they draw halves that rate, so the headroom lasts through a slow collection.
constexpr Duration kTimePerByte = 30ns;
constexpr std::uint64_t kHalvings = 8;

}  // namespace

Allocation WriteThrottle::allocate(SizeClass size_class, Reserve reserve) {
  // A writer gives up when others have taken the yield of this many collections before it could.
  constexpr unsigned kMostCollections = 64;

  const Reclaimer& reclaimer = heap_.reclaimer();
  const Time started = scheduler_.now();
  const ScopeGuard wake_the_next{[this] { waiting_.wake_one(); }};
  std::optional<std::uint64_t> awaited;  // How many chunks had been retired when none was free.
  bool fits_headroom = true;
  for (const std::uint64_t last_collection = urgent_collections_ + kMostCollections;;) {
    reclaimer.check_running();
    if (!reclaimer.is_backlogged()) {
      if (const Allocation made = heap_.obtain(size_class); made.chunk) return made;

      // Eviction costs less than the collection that would fill the reserve again.
      if (reserve == Reserve::kUse && !heap_.handler().evicts()) {
        if (const Allocation made = heap_.obtain(size_class, reserve); made.chunk) return made;
      }
      if (!awaited) awaited = reclaimer.retired_count();

      // While chunks of this size keep coming free, other writers were merely quicker.
      const bool was_outrun = reclaimer.is_reclaiming(size_class.bytes()) &&
                              scheduler_.now() - started < reclaimer.timeout();
      const bool needs_room = reclaimer.reclaimed_count() >= *awaited && !was_outrun;
      if (fits_headroom && heap_.keeps_headroom()) {
        if (needs_room) make_room_in_background(size_class);
        if (may_draw_on_headroom(started)) {
          if (const Allocation made = draw_on_headroom(size_class); made.chunk) return made;
          fits_headroom = false;
          continue;
        }
      } else if (needs_room) {
        waiting_.wake_one();  // Another writer must poll while this one parks below.
        if (urgent_collections_ > last_collection || !make_room_in_foreground(size_class, reserve))
          break;
        awaited.reset();
        continue;
      }
    }
    // A core that has only just resumed must not go by what it knew before.
    if (scheduler_.now() - started >= 5 * Reclaimer::kCheckInterval) reclaimer.check_for_laggard();
    await_reclamation();
  }
  const Allocation made = heap_.obtain(size_class, std::max(reserve, Reserve::kUseHeadroom));
  if (!made.chunk) refuse(size_class.bytes());
  heap_.release_headroom();
  return made;
}

// One writer polls the reclaimer, and the others are woken one by one. If thousands polled, the
// operations whose pins hold the memory would get no time to end.
void WriteThrottle::await_reclamation() {
  if (std::exchange(has_polling_waiter_, true)) {
    waiting_.wait();
    return;
  }
  heap_.reclaimer().await_progress(heap_.keeps_headroom() ? 500us : Reclaimer::kCheckInterval);
  has_polling_waiter_ = false;
  waiting_.wake_one();
}

bool WriteThrottle::may_draw_on_headroom(Time waiting_since) const {
  const Time now = scheduler_.now();
  return is_collecting_ ? now >= next_draw_ : now - waiting_since >= kLongestWait;
}

Allocation WriteThrottle::draw_on_headroom(SizeClass size_class) {
  const std::uint64_t bytes = size_class.bytes() * heap_.reclaimer().busy_cores();
  const std::uint64_t halvings =
      std::min(drawn_ * kHalvings / heap_.blocks().headroom(), kHalvings);
  // The price is charged first, because `obtain` may park, and other writers must wait meanwhile.
  const Duration price = static_cast<std::int64_t>(bytes << halvings) * kTimePerByte;
  next_draw_ = std::max(next_draw_, scheduler_.now() - 1ms) + price;
  const Allocation made = heap_.obtain(size_class, Reserve::kUseHeadroom);
  if (made.chunk) {
    drawn_ += bytes;
  } else {
    next_draw_ -= price;
  }
  return made;
}

/// For a writer that the headroom cannot serve. If the only room that results is in the headroom,
/// that is released: a transaction frees the chunk that it has waited for, and allocates it again.
bool WriteThrottle::make_room_in_foreground(SizeClass size_class, Reserve reserve) {
  if (!make_room(size_class, std::max(heap_.allowed(reserve), Reserve::kUseHeadroom))) return false;
  const Blocks& blocks = heap_.blocks();
  if (heap_.keeps_headroom() && !blocks.has_room_for(size_class, Reserve::kKeep) &&
      blocks.has_room_for(size_class, Reserve::kUseHeadroom))
    heap_.release_headroom();
  return true;
}

void WriteThrottle::make_room_in_background(SizeClass size_class) {
  if (!background_.has_ended() || heap_.reclaimer().is_stopping()) return;
  scheduler_.spawn(background_, {sched::Role::kService}, [this, size_class] {
    set_fiber_name("memory-pressure handler");
    const sched::PriorityBoost priority_boost{scheduler_};
    try {
      // On a node that is nearly full of live data, a collection would gain too little.
      const bool is_worthwhile =
          heap_.handler().evicts() ||
          heap_.ask_for_free_bytes() >=
              2 * heap_.blocks().headroom() + heap_.blocks().ask_for_reserve(size_class);
      // Releasing the headroom would not help a chunk that is larger than all of it, so a failure
      // to make room for such a chunk leaves the headroom in place.
      if (is_worthwhile &&
          (make_room(size_class, Reserve::kKeep) || size_class.bytes() > heap_.blocks().headroom()))
        return;
    } catch (const Error&) {
      // The writer that finds the headroom empty will meet the same error, and report it.
    }
    heap_.release_headroom();
  });
}

void WriteThrottle::refuse(std::uint64_t bytes) const {
  rdma::fetch_and_add(connection_, heap_.root().refusals(), 1);
  throw NoRoom{fmt::format("the memory node of {} has no room for {} more; raise --memory "
                           "(Options::memory), or erase "
                           "keys. A store with Options::evict does that itself, for values up to "
                           "an eighth of the node",
                           format_size(connection_.membership().region_size), format_size(bytes)),
               heap_};
}

/// Returns whether it is worth looking for a chunk again.
bool WriteThrottle::make_room(SizeClass size_class, Reserve reserve) {
  using std::chrono::milliseconds;
  const std::uint64_t times_before = times_room_was_made_;
  const std::scoped_lock turn{making_room_};
  if (times_room_was_made_ != times_before) return true;
  const auto made_room = [this] { return ++times_room_was_made_ != 0; };

  Reclaimer& reclaimer = heap_.reclaimer();
  MemoryPressureHandler& handler = heap_.handler();
  const std::uint64_t region = connection_.membership().region_size;
  const std::size_t size = size_class.bytes();
  if (size >= region) return false;
  if (reclaimer.dead_part_bytes() != 0) {
    reclaimer.reclaim_dead_parts();
    return made_room();
  }

  // Evicted chunks are reused as they are while sizes stay alike. Those of other sizes add to the
  // slack, until a collection is due. Eviction cannot promise a gap of over an eighth of the node,
  // because the parts that cannot move may be spread all over it.
  const bool may_evict = size <= region / 8;
  if (may_evict && !heap_.is_being_collected() &&
      reclaimer.global_state().slack < static_cast<std::int64_t>(region / 16) &&
      handler.evict(std::max(2 * size, std::min(region / 128, 4 * kMiB)))) {
    return made_room();
  }

  const Time started = scheduler_.now();
  if (started < failed_.until && size >= failed_.size && reserve <= failed_.reserve &&
      current_slack() <= failed_.slack) {
    return false;
  }
  ++urgent_collections_;
  is_collecting_ = true;
  drawn_ = 0;
  next_draw_ = {};
  const ScopeGuard end{[this] { is_collecting_ = false; }};
  const bool has_room = handler.collect(size_class, /*is_urgent=*/true, reserve);
  heap_.blocks().forget();
  if (has_room) {
    if (size >= failed_.size) failed_ = {};  // The slack is gone now, so it would apply again.
    return made_room();
  }

  // The reserve may lie partly in gaps and partly beyond the end of the heap, as it does after a
  // checkpoint was loaded. A collection can join the two only once both are part of the heap.
  if (reserve == Reserve::kUse && heap_.blocks().reserve_added_by(size_class) != 0 &&
      connection_.ask({.kind = rdma::NodeRequest::Kind::kAllocate, .size = size}).found != 0) {
    failed_ = {};
    return made_room();
  }

  const StoreClock& clock = heap_.root().clock();
  std::uint64_t next_expiry = clock.now_ms() + std::chrono::hours{1} / milliseconds{1};
  if (handler.remove_expired(next_expiry) || (may_evict && handler.evict(region / 16)))
    return made_room();
  const Time ended = scheduler_.now();
  const Duration until_expiry = milliseconds{next_expiry} - clock.now();
  failed_ = {ended + std::min(8 * (ended - started), until_expiry), size, reserve, current_slack()};
  return false;
}

/// The node's slack, once every client has had a round in which to report its own.
std::int64_t WriteThrottle::current_slack() {
  heap_.reclaimer().await_grace();
  return static_cast<std::int64_t>(rdma::read_word(connection_, heap_.root().slack()));
}

}  // namespace pippin::kv
