#include "kv/heap/write_throttle.h"

#include <mutex>

#include <pippin/size.h>

#include "base/scope_guard.h"
#include "kv/heap/heap.h"
#include "rdma/batch.h"

namespace pippin::kv {

Allocation WriteThrottle::allocate(SizeClass size_class, Reserve reserve) {
  // A writer gives up when others have taken the yield of this many collections before it could.
  constexpr unsigned kMostCollections = 64;

  const Reclaimer& reclaimer = heap_.reclaimer();
  const Time started = scheduler_.now();
  const ScopeGuard wake_the_next{[this] { waiting_.wake_one(); }};
  std::optional<std::uint64_t> awaited;  // How many chunks had been retired when none was free.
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
      if (reclaimer.reclaimed_count() >= *awaited && !was_outrun) {
        waiting_.wake_one();  // Another writer must poll while this one parks below.
        if (urgent_collections_ > last_collection || !make_room(size_class, heap_.allowed(reserve)))
          break;
        awaited.reset();
        continue;
      }
    }
    // A core that has only just resumed must not go by what it knew before.
    if (scheduler_.now() - started >= 5 * Reclaimer::kCheckInterval) reclaimer.check_for_laggard();
    await_reclamation();
  }
  const Allocation made = heap_.obtain(size_class, reserve);
  if (!made.chunk) refuse(size_class.bytes());
  return made;
}

// One writer polls the reclaimer, and the others are woken one by one. If thousands polled, the
// operations whose pins hold the memory would get no time to end.
void WriteThrottle::await_reclamation() {
  if (std::exchange(has_polling_waiter_, true)) {
    waiting_.wait();
    return;
  }
  heap_.reclaimer().await_progress();
  has_polling_waiter_ = false;
  waiting_.wake_one();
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
