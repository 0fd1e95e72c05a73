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

}  // namespace

void Heap::start(Relief& relief) {
  relief_ = &relief;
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
    if (awaiting_keeper_.empty()) {
      keeper_.wait();
      continue;
    }
    epochs_.announce();
    heed_notices(/*was_idle=*/true);
    epochs_.admit();
    awaiting_keeper_.wake_all();
    work_until_idle();
    epochs_.withdraw();
  }
  report_slack();
}

void Heap::work_until_idle() {
  for (unsigned quiet = 0; relief_ != nullptr;) {
    keeper_.wait(scheduler_.now() + (quiet < kQuietRoundsToSlow ? kRound : kSlowRound));
    do_round();
    quiet = epochs_.was_used() || presences_ != 0 ? 0 : quiet + 1;
    if (quiet >= kQuietRoundsToIdle && retired_.empty() && passed_.graces == graces_) return;
  }
}

void Heap::do_round() {
  // Only what was retired, or asked for, before the epoch moves is covered by the move.
  const std::uint64_t graces = graces_;
  retire_dead_parts();
  const std::uint64_t count = retired_count();
  const Seal& last = seals_.empty() ? passed_ : seals_.back();
  const bool any_new = count != last.count || graces != last.graces;
  const Epochs::Epoch epoch = epochs_.catch_up(any_new);
  if (any_new) seals_.push_back({epoch, count, graces, scheduler_.now()});
  heed_notices(/*was_idle=*/false);
  epochs_.admit();
  report_slack();

  const Epochs::Epoch oldest = epochs_.exchange_announcements();
  const auto held = std::ranges::upper_bound(seals_, oldest, {}, &Seal::epoch);
  if (held != seals_.begin()) {
    harvest(held[-1]);
    seals_.erase(seals_.begin(), held);
    laggard_.clear();
    next_inquiry_ = {};  // Another may hold up the next seal.
    awaiting_keeper_.wake_all();
  }

  const Time now = scheduler_.now();
  if (!seals_.empty() && now >= std::max(seals_.front().since + kPatience, next_inquiry_)) {
    laggard_ = epochs_.look_into_laggards(seals_.front().epoch);
    next_inquiry_ = now + 5 * kPatience;
  }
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
  allocator_.drop_if(
      [&](rdma::Extent free) { return was_idle || blocks_.touches(condemned_, free); });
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
    allocator_.put(chunk);
    retired_bytes_ -= chunk.size();
    largest = std::max(largest, chunk.size());
  }
  last_harvest_ = {scheduler_.now(), largest};
  retired_.erase(retired_.begin(), retired_.begin() + safe);
  passed_ = seal;
}

void Heap::report_slack() {
  const std::uint64_t slack =
      allocator_.free_bytes() + retired_bytes_ + dead_part_bytes_ + abandoned_bytes_;
  if (slack == reported_slack_ || collection_ % 2 != 0) return;
  rdma::fetch_and_add(connection_, root_.slack(), slack - std::exchange(reported_slack_, slack));
}

}  // namespace pippin::kv
