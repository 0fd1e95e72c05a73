#include "kv/heap/heap.h"

#include "base/scope_guard.h"
#include "rdma/batch.h"

namespace pippin::kv {

namespace {

constexpr std::uint64_t kSmallestGrant = 16 * kKiB;
constexpr std::uint64_t kVersionsAtOnce = 1 << 20;

}  // namespace

Heap::Heap(rdma::Connection& connection, const Root& root, Duration reclaim_timeout)
    : reclaimer_{connection, root, reclaim_timeout, *this},
      connection_{connection},
      root_{root},
      blocks_{connection, root},
      grant_size_{std::clamp(std::bit_floor(connection.membership().region_size / 128),
                             kSmallestGrant, kLargestGrant)} {}

void Heap::start(MemoryPressureHandler& handler) {
  handler_ = &handler;
  blocks_.set_evicting(handler.evicts());
  reclaimer_.start();
}

void Heap::stop() noexcept {
  reclaimer_.begin_to_stop();
  throttle_.join();
  collections_.join();
  reclaimer_.stop();
  try {
    collections_.report_slack(slack());
  } catch (const Error&) {
    // The connection is lost. The count only decides when to collect.
  }
}

std::uint64_t Heap::ask_for_free_bytes_in_heap() const {
  const auto slack = static_cast<std::int64_t>(rdma::read_word(connection_, root_.slack()));
  return blocks_.listed_bytes(blocks_.read_summaries()) +
         static_cast<std::uint64_t>(std::max<std::int64_t>(slack, 0));
}

std::uint64_t Heap::ask_for_used_bytes() const {
  const std::uint64_t free = ask_for_free_bytes_in_heap();
  const std::uint64_t size = blocks_.ask_for_heap().size;
  return size - std::min(free, size);
}

std::uint64_t Heap::ask_for_free_bytes() const {
  return ask_for_free_bytes_in_heap() + blocks_.ask_for_unallocated().size;
}

FreeLists& Heap::lists_for(Reserve reserve) {
  if (reserve == Reserve::kKeep) return free_;
  std::unique_ptr<FreeLists>& lists = reserve == Reserve::kUse ? reserve_ : headroom_;
  if (!lists) lists = std::make_unique<FreeLists>();
  return *lists;
}

// Freed memory first repays what was taken from the reserve. Otherwise ordinary writes would get
// it, and the reserve would drain away.
void Heap::put_back(Chunk chunk) {
  if (owed_to_reserve_ == 0) [[likely]]
    return free_.put(chunk);
  owed_to_reserve_ -= std::min<std::uint64_t>(chunk.size(), owed_to_reserve_);
  reserve_->put(chunk);
}

Allocation Heap::obtain(SizeClass size_class, Reserve reserve) {
  // Without the pin, a whole collection could pass between a grant and its use, and free the grant.
  const Pin pin{reclaimer_, Pin::PastTheGate{}};
  // The waiters hold pins, and one refill serves most of them. So all are woken at once: one by
  // one, thousands would hold reclamation up for tens of milliseconds.
  while (is_refilling_) awaiting_refill_.wait();
  is_refilling_ = true;
  const ScopeGuard let_others_in{[this] {
    is_refilling_ = false;
    awaiting_refill_.wake_all();
  }};
  for (bool raises_reserve = blocks_.reserve_added_by(size_class) != 0;;) {
    if (reserve == Reserve::kUseHeadroom && !keeps_headroom()) reserve = Reserve::kKeep;
    if (next_version_ == version_limit_) {
      // No version is 0, which stands for an absent key.
      const std::uint64_t first =
          rdma::fetch_and_add(connection_, root_.next_version(), kVersionsAtOnce) + 1;
      next_version_ = first;
      version_limit_ = first + kVersionsAtOnce;
    }
    if (const Chunk chunk = lists_for(reserve).take(size_class)) {
      if (std::exchange(raises_reserve, false)) {
        // A collection may begin while this parks, and must be able to take the chunk away.
        lists_for(reserve).put(chunk);
        blocks_.raise_reserve_for(size_class);
        continue;
      }
      if (reserve == Reserve::kUse) owed_to_reserve_ += chunk.size();
      return {chunk, next_version_++};
    }
    if (!refill(size_class, reserve)) return {};
  }
}

bool Heap::refill(SizeClass size_class, Reserve reserve) {
  if (headroom_ && !keeps_headroom() && headroom_->free_bytes() != 0) {
    const auto make_ordinary = [this](rdma::Extent free) {
      free_.add_gap(free);
      return true;
    };
    headroom_->drop_if(make_ordinary, [] {});
    return true;
  }
  FreeLists& lists = lists_for(reserve);
  return blocks_.take(size_class, condemned_, collection_, allowed(reserve),
                      [&](rdma::Extent gap) { add_gap(lists, gap); }) ||
         take_grant(size_class, reserve) || lists.break_up_larger_than(size_class);
}

bool Heap::take_grant(SizeClass size_class, Reserve reserve) {
  // Grants grow with what the core has taken, so a short-lived client leaves little unused.
  const std::uint64_t usual = reserve != Reserve::kKeep
                                  ? std::max(reserve_of(connection_) / 16, size_class.bytes())
                                  : std::clamp(std::max(granted_bytes_, 8 * size_class.bytes()),
                                               kSmallestGrant, grant_size_);

  const Reserve level = allowed(reserve);
  const std::uint64_t spare = (level != Reserve::kUse ? blocks_.ask_for_reserve(size_class) : 0) +
                              (level == Reserve::kKeep ? blocks_.headroom() : 0);

  // A large chunk gets a grant of its own size, since it would leave much of a usual one over.
  const rdma::NodeReply reply =
      connection_.ask({.kind = rdma::NodeRequest::Kind::kAllocate,
                       .size = size_class.bytes() > grant_size_ / 8 ? size_class.bytes() : usual,
                       .least = size_class.bytes(),
                       .spare = spare});
  if (reply.found == 0) return false;
  granted_bytes_ += reply.extent.size;
  add_gap(lists_for(reserve), reply.extent);
  collections_.on_growth(reply.extent.start.offset, size_class);
  return true;
}

/// Leaves out the pieces that are in condemned blocks.
void Heap::add_gap(FreeLists& lists, rdma::Extent gap) const {
  rdma::Extent kept;
  blocks_.for_each_piece(gap, [&](std::size_t block, rdma::Extent piece) {
    if (condemned_.size() != 0 && condemned_.test(block)) {
      lists.add_gap(std::exchange(kept, {}));
    } else {
      kept = {kept.start ? kept.start : piece.start, kept.size + piece.size};
    }
  });
  lists.add_gap(kept);
}

void Heap::on_global_state(const GlobalState& state, bool was_idle) {
  if (state.collection != collection_) slack_at_release_.reset();
  // Restore the headroom as soon as keys have been erased, and not when a writer next needs it.
  if (slack_at_release_ &&
      std::cmp_greater(state.slack - *slack_at_release_, 3 * blocks_.headroom()) &&
      collections_.start_collection(SizeClass{1}))
    slack_at_release_ = state.slack;
  if (state.collection == collection_) return drop_condemned_retirees();
  const bool has_begun = state.collection % 2 != 0;
  Bitmap condemned = has_begun ? blocks_.read_condemned() : Bitmap{};
  drop_condemned_retirees();  // The last collection may have found them unlinked, and freed them.
  condemned_ = std::move(condemned);
  collection_ = state.collection;
  abandoned_bytes_ = 0;
  collections_.on_collection();
  if (!has_begun && !was_idle) return;

  // A core that was idle cannot know which blocks were collected meanwhile, and so drops
  // everything.
  ++invalidations_;
  const auto is_lost = [&](rdma::Extent free) {
    return was_idle || blocks_.touches(condemned_, free);
  };
  const auto pause = [this] { connection_.scheduler().pause(Duration{1}); };
  if (headroom_) headroom_->drop_if(is_lost, [] {});
  if (reserve_) reserve_->drop_if(is_lost, [] {});
  owed_to_reserve_ = 0;  // From now on the open blocks hold the reserve.
  if (was_idle) reclaimer_.drop_dead_parts();
  free_.drop_if(is_lost, pause);
  drop_condemned_retirees();
}

void Heap::drop_condemned_retirees() {
  if (condemned_.size() == 0) return;
  reclaimer_.drop_if([this](Chunk chunk) {
    const bool is_condemned = blocks_.touches(condemned_, chunk.extent());
    if (is_condemned) collections_.on_dropped(chunk.size());
    return is_condemned;
  });
}

void Heap::on_round() {
  collections_.report_slack(slack());
  collections_.check_idle_slack();
}

Reclaimer::Freed Heap::on_reclaimed(std::span<const Chunk> chunks) {
  Reclaimer::Freed freed;
  for (const Chunk chunk : chunks) {
    if (!chunk) continue;
    tell_watcher(chunk.extent());
    put_back(chunk.for_next_use());
    freed.bytes += chunk.size();
    freed.largest = std::max(freed.largest, chunk.size());
  }
  collections_.on_reclaimed(freed.bytes);
  return freed;
}

/// The memory that this core holds, and that is not in use.
std::uint64_t Heap::slack() const {
  return free_.free_bytes() + (headroom_ ? headroom_->free_bytes() : 0) +
         (reserve_ ? reserve_->free_bytes() : 0) + reclaimer_.retired_bytes() +
         reclaimer_.dead_part_bytes() + abandoned_bytes_;
}

}  // namespace pippin::kv
