#include <algorithm>

#include "kv/heap/heap.h"

namespace pippin::kv {
namespace {

using namespace std::chrono_literals;

constexpr Duration kRound = 1ms;

/// After this many rounds without an operation, a core with nothing retired goes idle, and one that
/// only waits for a laggard slows down.
constexpr unsigned kQuietRoundsToIdle = 3;
constexpr unsigned kQuietRoundsToSlow = 100;
constexpr Duration kSlowRound = 25ms;

/// How long retired chunks wait before the memory node is asked whether the laggards live.
constexpr Duration kPatience = 20ms;
constexpr Duration kBetweenInquiries = 100ms;

constexpr int kLastRounds = 100;

}  // namespace

void Heap::start(Relief& relief) {
  relief_ = &relief;
  blocks_.set_evicting(relief.evicts());
  scheduler_.spawn(keeper_family_, {sched::Role::kService}, [this] {
    set_fiber_name("heap keeper");
    try {
      keep();
    } catch (const std::exception& error) {
      connection_.break_down(error);  // Or its last announcement would hold up every client.
      keeper_failure_ = std::current_exception();
      awaiting_keeper_.wake_all();
    }
  });
}

void Heap::stop() noexcept {
  stopping_ = true;
  awaiting_keeper_.wake_all();
  scheduler_.wait_for(background_);
  relief_ = nullptr;
  keeper_.wake_one();
  scheduler_.wait_for(keeper_family_);
}

void Heap::keep() {
  const sched::RightOfWay right_of_way{scheduler_};
  while (relief_ != nullptr) {
    if (awaiting_keeper_.empty() && scheduler_.now() < next_look_at_slack_) {
      keeper_.wait(next_look_at_slack_);
      continue;
    }
    epochs_.announce();
    heed_notices(/*was_idle=*/true);
    epochs_.admit(snapshot_ == SnapshotWord::Phase::kGated);
    awaiting_keeper_.wake_all();
    work_until_idle();
    // Only a core that closes comes here with changes that it has not reported.
    for (int i = 0; i < kLastRounds && !log_.is_done(); ++i) {
      if (i != 0) keeper_.wait(scheduler_.now() + kRound);
      do_round();
    }
    if (!log_.is_done()) report_lost_changes(connection_, root_);
    epochs_.withdraw();
  }
  report_slack();
}

void Heap::work_until_idle() {
  for (unsigned quiet = 0; relief_ != nullptr;) {
    keeper_.wait(scheduler_.now() + (quiet < kQuietRoundsToSlow ? kRound : kSlowRound));
    do_round();
    const bool is_busy = epochs_.was_used() || presences_ != 0 || !log_.is_done() || is_gated();
    quiet = is_busy ? 0 : quiet + 1;
    if (quiet >= kQuietRoundsToIdle && retired_.empty() && passed_.graces == graces_) return;
    if (snapshot_ != SnapshotWord::Phase::kNone) quiet = std::min(quiet, kQuietRoundsToIdle);
  }
}

void Heap::do_round() {
  // Only what was retired, or asked for, before the epoch moves is covered by the move.
  const std::uint64_t graces = graces_;
  retire_dead_parts();
  const std::uint64_t count = retired_count();
  const Seal& last = seals_.empty() ? passed_ : seals_.back();
  const bool any_new = count != last.count || graces != last.graces;
  const bool has_changes = log_.take_changes();
  const Epochs::Epoch epoch = epochs_.catch_up(any_new);
  if (any_new) seals_.push_back({epoch, count, graces, scheduler_.now()});
  if (has_changes) log_.report_changes(epochs_.notices());
  const bool was_gated = is_gated();
  heed_notices(/*was_idle=*/false);
  epochs_.admit(snapshot_ == SnapshotWord::Phase::kGated);
  if (was_gated && !is_gated()) awaiting_keeper_.wake_all();
  report_slack();
  watch_slack();

  // A snapshot takes the announcement for proof that earlier commits have their place in its log.
  const Epochs::Epoch own = epochs_.oldest_pinned();
  log_.flush(epochs_.notices());
  const Epochs::Oldest oldest = epochs_.exchange_announcements(own);
  deal_with_laggards(oldest.of_others);
  const auto held = std::ranges::upper_bound(seals_, oldest.of_all, {}, &Seal::epoch);
  if (held != seals_.begin()) {
    harvest(held[-1]);
    seals_.erase(seals_.begin(), held);
    awaiting_keeper_.wake_all();
  }
  // Then the snapshot's client may be dead, which only a grace finds out.
  if (log_.has_backlog() && seals_.empty()) ++graces_;
}

/// A stall is measured in inquiries, so that a core which has stood still itself blames no other.
void Heap::deal_with_laggards(Epochs::Epoch oldest_of_others) {
  are_others_busy_ = oldest_of_others != UINT64_MAX;
  const auto held = std::ranges::upper_bound(seals_, oldest_of_others, {}, &Seal::epoch);
  if (held != seals_.begin() &&
      std::exchange(graces_of_others_, held[-1].graces) != held[-1].graces)
    awaiting_keeper_.wake_all();
  const Epochs::Epoch needed = held != seals_.end() ? held->epoch : 0;
  if (std::exchange(stalled_at_, needed) != needed) {
    stalls_.clear();
    next_inquiry_ = needed != 0 ? held->since + kPatience : Time{};
  }
  if (needed == 0 || scheduler_.now() < next_inquiry_) return;
  next_inquiry_ = scheduler_.now() + kBetweenInquiries;
  std::vector<Stall> stalls;
  for (Epochs::Laggard& laggard : epochs_.look_into_laggards(needed)) {
    const auto known = std::ranges::find(stalls_, laggard, &Stall::laggard);
    stalls.push_back(
        known != stalls_.end()
            ? Stall{std::move(laggard), known->length + kBetweenInquiries, known->expulsions}
            : Stall{std::move(laggard)});
  }
  stalls_ = std::move(stalls);
  if (!std::exchange(is_awaited_, false)) return;
  for (Stall& stall : stalls_) {
    if (stall.length < reclaim_timeout_ / 5) continue;
    connection_.ask({.kind = rdma::NodeRequest::Kind::kExpel, .client = stall.laggard.client});
    ++stall.expulsions;
  }
}

/// Has memory collected, and so given back to the kernel, that lies unused for a second.
void Heap::watch_slack() {
  const Time now = scheduler_.now();
  const auto is_much = [this] {
    return std::cmp_greater_equal(epochs_.notices().slack, bearable_slack());
  };
  if (next_look_at_slack_ != sched::kNever && now < next_look_at_slack_ && is_much()) return;
  if (now >= next_look_at_slack_) {
    heap_size_ = blocks_.ask_for_heap().size;
    if (is_much() && harvested_bytes_ < bearable_slack() / 4) collect_in_background(SizeClass{1});
  }
  next_look_at_slack_ = is_much() ? now + 1s : sched::kNever;
  harvested_bytes_ = 0;
}

/// It costs every client its caches, and so waits until there are many.
void Heap::retire_dead_parts() {
  const std::uint64_t many = std::min(connection_.membership().region_size / 512, 8 * kMiB);
  if (!std::exchange(wants_dead_parts_, false) && dead_part_bytes_ < many) return;
  for (const Chunk part : std::exchange(dead_parts_, {})) retire(part);
  dead_part_bytes_ = 0;
  rdma::fetch_and_add(connection_, root_.generation(), 1);
}

void Heap::heed_notices(bool was_idle) {
  const Notices notices = epochs_.notices();
  generation_ = notices.generation;
  snapshot_ = log_.heed(notices);
  if (notices.collection == collection_) return drop_condemned_retirees();

  const bool has_begun = notices.collection % 2 != 0;
  Bitmap condemned = has_begun ? blocks_.read_condemned() : Bitmap{};
  drop_condemned_retirees();  // The last collection may have found them unlinked.
  condemned_ = std::move(condemned);
  collection_ = notices.collection;
  reported_slack_ = abandoned_bytes_ = 0;  // The collector starts the count again.
  if (!has_begun && !was_idle) return;

  // A core that was idle cannot know which blocks were collected meanwhile.
  ++purges_;
  const auto is_lost = [&](rdma::Extent free) {
    return was_idle || blocks_.touches(condemned_, free);
  };
  allocator_.drop_if(is_lost);
  if (reserve_) reserve_->drop_if(is_lost);
  owed_to_reserve_ = 0;  // From now on the open blocks must have it.
  if (was_idle) {
    dead_parts_.clear();
    dead_part_bytes_ = 0;
  }
  drop_condemned_retirees();
}

void Heap::drop_condemned_retirees() {
  if (condemned_.size() == 0) return;
  const auto drop = [this](Chunk chunk, std::uint64_t& bytes) {
    const bool is_lost = chunk && blocks_.touches(condemned_, chunk.extent());
    if (is_lost) bytes -= chunk.size();
    return is_lost;
  };
  std::ranges::replace_if(
      retired_, [&](Chunk chunk) { return drop(chunk, retired_bytes_); }, Chunk{});
  std::erase_if(dead_parts_, [&](Chunk chunk) { return drop(chunk, dead_part_bytes_); });
}

void Heap::harvest(const Seal& seal) {
  const auto safe = static_cast<std::ptrdiff_t>(seal.count - passed_.count);
  std::size_t largest = 0;
  for (const Chunk chunk : std::span{retired_.begin(), retired_.begin() + safe}) {
    if (!chunk) continue;
    tell_watcher(chunk.extent());
    shelve(chunk);
    harvested_bytes_ += chunk.size();
    retired_bytes_ -= chunk.size();
    largest = std::max(largest, chunk.size());
  }
  last_harvest_ = {scheduler_.now(), largest};
  retired_.erase(retired_.begin(), retired_.begin() + safe);
  passed_ = seal;
}

void Heap::report_slack() {
  const std::uint64_t slack = allocator_.free_bytes() + (reserve_ ? reserve_->free_bytes() : 0) +
                              retired_bytes_ + dead_part_bytes_ + abandoned_bytes_;
  if (slack == reported_slack_ || collection_ % 2 != 0) return;
  rdma::fetch_and_add(connection_, root_.slack(), slack - std::exchange(reported_slack_, slack));
}

}  // namespace pippin::kv
