#include "kv/heap/reclaimer.h"

#include <algorithm>

#include <pippin/sched/fiber.h>

#include "rdma/batch.h"

namespace pippin::kv {

namespace {

using namespace std::chrono_literals;

constexpr Duration kRound = 1ms;

/// Rounds get longer so that all of a node's clients together make at most one in this time. That
/// takes about half a percent of a link of 100 Gb/s.
constexpr Duration kRoundPerCore = 10us;

/// After this many rounds without an operation, a core with nothing retired goes idle, and a core
/// that only waits for a laggard makes its rounds less often.
constexpr unsigned kQuietRoundsToIdle = 3;
constexpr unsigned kQuietRoundsToSlow = 100;
constexpr Duration kSlowRound = 25ms;

/// How long retired chunks wait before the memory node is asked whether the laggards are alive.
constexpr Duration kBeforeFirstInquiry = 20ms;
constexpr Duration kBetweenInquiries = 100ms;

/// A core that closes spends at most so many rounds on handing its changes to a snapshot.
constexpr int kLastRounds = 100;

}  // namespace

Reclaimer::Reclaimer(rdma::Connection& connection, const Root& root, Duration timeout,
                     Listener& listener)
    : retired_limit_{std::min(connection.membership().region_size / 8, 256 * kMiB)},
      log_{connection, root},
      epochs_{connection, root},
      connection_{connection},
      scheduler_{connection.scheduler()},
      root_{root},
      timeout_{timeout},
      listener_{listener} {}

void Reclaimer::start() {
  is_running_ = true;
  scheduler_.spawn(fiber_, {sched::Role::kService}, [this] {
    set_fiber_name("reclaimer");
    try {
      run();
    } catch (const std::exception& error) {
      connection_.break_down(error);  // Otherwise its last announcement would hold up every client.
      failure_ = std::current_exception();
      waiters_.wake_all();
    }
  });
}

void Reclaimer::check_not_stopping() const {
  if (is_stopping_) fail(Errc::kCancelled, "the store is closing");
}

void Reclaimer::begin_to_stop() {
  is_stopping_ = true;
  waiters_.wake_all();
}

void Reclaimer::stop() noexcept {
  is_running_ = false;
  sleeping_.wake_one();
  scheduler_.wait_for(fiber_);
}

void Reclaimer::wait_for_announcement() {
  while (epochs_.newest() == nullptr) {
    check_running();
    sleeping_.wake_one();
    waiters_.wait();
  }
}

void Reclaimer::wait_at_gate() {
  while (epochs_.open() == nullptr) {
    wait_for_announcement();
    check_running();
    if (is_gated()) waiters_.wait();
  }
}

std::uint64_t Reclaimer::begin_grace() {
  sleeping_.wake_one();
  return ++graces_;
}

void Reclaimer::await_passed(const std::uint64_t& passed, std::uint64_t grace) {
  const Time started = scheduler_.now();
  wait_for_announcement();
  while (passed < grace) {
    check_running();
    check_not_stopping();
    if (scheduler_.now() - started >= 5 * kCheckInterval) check_for_laggard();
    await_progress();
  }
}

void Reclaimer::await_progress(Duration longest) {
  is_awaited_ = true;
  waiters_.wait(scheduler_.now() + longest);
}

// The time counts from the start of the stall, so that writers who take turns do not each wait for
// the whole time-out.
void Reclaimer::check_for_laggard() const {
  const auto stall = std::ranges::find_if(stalls_, [this](const Stall& each) {
    return each.length >= timeout_ && each.expulsions > 2;
  });
  if (stall == stalls_.end()) return;
  fail(Errc::kTimedOut,
       "the memory of old records cannot be reused, because {} has not moved on for {} ms; resume "
       "or end it, keep its fibers from blocking their core, or raise Options::reclaim_timeout",
       stall->laggard.process, timeout_ / 1ms);
}

bool Reclaimer::is_reclaiming(std::size_t size) const {
  return largest_last_reclaimed_ >= size && !retired_.empty() &&
         scheduler_.now() < last_reclaimed_at_ + kCheckInterval;
}

void Reclaimer::reclaim_dead_parts() {
  wants_dead_parts_ = true;
  await_grace();
}

void Reclaimer::drop_if(FunctionRef<bool(Chunk)> is_collected) {
  const auto drop = [is_collected](Chunk chunk, std::uint64_t& bytes) {
    const bool is_dropped = chunk && is_collected(chunk);
    if (is_dropped) bytes -= chunk.size();
    return is_dropped;
  };
  std::ranges::replace_if(
      retired_, [&](Chunk chunk) { return drop(chunk, retired_bytes_); }, Chunk{});
  std::erase_if(dead_parts_, [&](Chunk chunk) { return drop(chunk, dead_part_bytes_); });
}

void Reclaimer::drop_dead_parts() {
  dead_parts_.clear();
  dead_part_bytes_ = 0;
}

void Reclaimer::run() {
  const sched::PriorityBoost priority_boost{scheduler_};
  while (is_running_) {
    if (waiters_.empty() && scheduler_.now() < listener_.next_round_when_idle()) {
      sleeping_.wait(listener_.next_round_when_idle());
      continue;
    }
    epochs_.announce();
    ++rounds_;
    adopt_global_state(/*was_idle=*/true);
    waiters_.wake_all();
    work_until_idle();

    // Only a core that is closing gets here with changes that it has not reported.
    for (int i = 0; i < kLastRounds && !log_.is_done(); ++i) {
      if (i != 0) sleeping_.wait(scheduler_.now() + kRound);
      do_round();
    }
    if (!log_.is_done()) report_lost_changes(connection_, root_);
    await_swaps();
    epochs_.withdraw();
  }
}

void Reclaimer::work_until_idle() {
  for (unsigned quiet = 0; is_running_;) {
    sleeping_.wait(scheduler_.now() +
                   std::max(round_length(), quiet < kQuietRoundsToSlow ? kRound : kSlowRound));
    do_round();
    const bool is_busy = epochs_.was_used() || kept_awake_ != 0 || !log_.is_done() || is_gated();
    quiet = is_busy ? 0 : quiet + 1;
    if (quiet >= kQuietRoundsToIdle && retired_.empty() && passed_.graces == graces_) return;
    if (snapshot_ != SnapshotWord::Phase::kNone) quiet = std::min(quiet, kQuietRoundsToIdle);
  }
}

void Reclaimer::do_round() {
  // The new epoch covers only the chunks and grace periods from before it.
  const std::uint64_t graces = graces_;
  retire_dead_parts();
  const std::uint64_t count = retired_count();
  const LimboBatch& last = limbo_.empty() ? passed_ : limbo_.back();
  const bool any_new = count != last.count || graces != last.graces;
  const bool has_changes = log_.take_changes();
  const Epochs::Epoch epoch = epochs_.catch_up(any_new);
  if (any_new) limbo_.push_back({epoch, count, graces, scheduler_.now()});
  if (has_changes) log_.report_changes(global_state());

  const bool was_gated = is_gated();
  adopt_global_state(/*was_idle=*/false);
  if (was_gated && !is_gated()) waiters_.wake_all();
  listener_.on_round();

  // A snapshot takes the announcement as proof that earlier commits have their place in its log.
  const Epochs::Epoch own = epochs_.oldest_pinned();
  log_.flush(global_state());
  await_swaps();
  const Epochs::Oldest oldest = epochs_.exchange_announcements(own, need());
  if (oldest.of_others) deal_with_laggards(*oldest.of_others);
  ++rounds_;

  const auto held = std::ranges::upper_bound(limbo_, oldest.of_all, {}, &LimboBatch::epoch);
  if (held != limbo_.begin()) {
    reclaim(held[-1]);
    limbo_.erase(limbo_.begin(), held);
    waiters_.wake_all();
  }

  // A log that does not drain may mean that the snapshot's client is dead. A grace period finds
  // out.
  if (log_.has_backlog() && limbo_.empty()) ++graces_;
}

Duration Reclaimer::round_length() const {
  return std::max<Duration>(kRound,
                            static_cast<std::int64_t>(epochs_.busy_cores()) * kRoundPerCore);
}

// A grace period needs the other cores' announcements apart from this one's, and a writer that
// waits for memory needs to know who holds it up.
Epochs::Need Reclaimer::need() const {
  if (graces_of_others_ != graces_ || (!waiters_.empty() && scheduler_.now() >= next_full_reading_))
    return Epochs::Need::kEveryone;
  return limbo_.empty() ? Epochs::Need::kNothing : Epochs::Need::kBound;
}

void Reclaimer::swap_later(const rdma::Swap& swap) {
  rdma::Batch batch{connection_};
  batch.compare_and_swap(swap.word, swap.expected, swap.desired, unawaited_result_);
  batch.release();
  has_unawaited_swaps_ = true;
}

// Verbs complete in the order of their submission.
void Reclaimer::await_swaps() {
  if (std::exchange(has_unawaited_swaps_, false)) rdma::read_word(connection_, root_.epoch());
}

void Reclaimer::adopt_global_state(bool was_idle) {
  const GlobalState state = global_state();
  generation_ = state.generation;
  snapshot_ = log_.follow_snapshot(state);
  listener_.on_global_state(state, was_idle);
  epochs_.admit(snapshot_ == SnapshotWord::Phase::kGated);
}

// A stall is measured by counting inquiries and not by the clock. Otherwise a core that was itself
// suspended would blame the others for that time.
void Reclaimer::deal_with_laggards(Epochs::Epoch oldest_of_others) {
  are_others_busy_ = oldest_of_others != UINT64_MAX;
  next_full_reading_ = scheduler_.now() + kBetweenInquiries / 4;
  const auto held = std::ranges::upper_bound(limbo_, oldest_of_others, {}, &LimboBatch::epoch);
  if (held != limbo_.begin() &&
      std::exchange(graces_of_others_, held[-1].graces) != held[-1].graces)
    waiters_.wake_all();

  const Epochs::Epoch needed = held != limbo_.end() ? held->epoch : 0;
  if (std::exchange(stalled_at_, needed) != needed) {
    stalls_.clear();
    next_inquiry_ =
        needed != 0 ? held->since + std::max(kBeforeFirstInquiry, 4 * round_length()) : Time{};
  }
  if (needed == 0 || scheduler_.now() < next_inquiry_) return;
  next_inquiry_ = scheduler_.now() + kBetweenInquiries;

  std::vector<Stall> stalls;
  for (Epochs::Laggard& laggard : epochs_.check_laggards(needed)) {
    const auto known = std::ranges::find(stalls_, laggard, &Stall::laggard);
    stalls.push_back(
        known != stalls_.end()
            ? Stall{std::move(laggard), known->length + kBetweenInquiries, known->expulsions}
            : Stall{std::move(laggard)});
  }
  stalls_ = std::move(stalls);
  if (!std::exchange(is_awaited_, false)) return;
  for (Stall& stall : stalls_) {
    if (stall.length < timeout_ / 5) continue;
    connection_.ask({.kind = rdma::NodeRequest::Kind::kExpel, .client = stall.laggard.client});
    ++stall.expulsions;
  }
}

// A new generation empties the caches of every client, so it waits until many parts have died.
void Reclaimer::retire_dead_parts() {
  const std::uint64_t many = std::min(connection_.membership().region_size / 512, 8 * kMiB);
  if (!std::exchange(wants_dead_parts_, false) && dead_part_bytes_ < many) return;
  for (const Chunk part : std::exchange(dead_parts_, {})) retire(part);
  dead_part_bytes_ = 0;
  rdma::fetch_and_add(connection_, root_.generation(), 1);
}

void Reclaimer::reclaim(const LimboBatch& batch) {
  const std::span<const Chunk> free = std::span{retired_}.first(batch.count - passed_.count);
  const Freed freed = listener_.on_reclaimed(free);
  retired_bytes_ -= freed.bytes;
  largest_last_reclaimed_ = freed.largest;
  last_reclaimed_at_ = scheduler_.now();
  retired_.erase(retired_.begin(), retired_.begin() + std::ssize(free));
  passed_ = batch;
}

}  // namespace pippin::kv
