#include "kv/upkeep/sweeper.h"

namespace pippin::kv {
namespace {

using namespace std::chrono_literals;

/// The least time between two sweeps of a store, by any client.
constexpr std::chrono::milliseconds kInterval = 250ms;

}  // namespace

void Sweeper::start() noexcept try {
  scheduler_.spawn(fiber_, {sched::Role::kService}, [this] {
    set_fiber_name("expiry sweeper");
    try {
      run();
    } catch (const Error&) {
      // Whoever uses the store will meet the same fault, and report it.
    }
  });
} catch (const std::exception&) {
  // There is no memory for a fiber. The next write tries again.
}

void Sweeper::stop() noexcept {
  stopping_ = true;
  resting_.wake_one();
  scheduler_.wait_for(fiber_);
}

void Sweeper::rest(Duration duration) {
  if (!stopping_) resting_.wait(scheduler_.now() + duration);
}

void Sweeper::run() {
  set_once(connection_, store_.has_expiries(), 1);
  for (bool any_left = true; any_left || has_news_;) {
    rest(kInterval);
    if (stopping_) return;
    if (!take_turn()) continue;
    has_news_ = false;
    any_left = sweep();
  }
}

bool Sweeper::take_turn() {
  const std::uint64_t now = calendar_ms(scheduler_);
  const std::uint64_t due = rdma::read_word(connection_, store_.next_sweep());
  const std::uint64_t next = now + kInterval.count();
  // A time far ahead was set by a clock that has since been put back.
  const bool is_due = due <= now || due > next + std::chrono::milliseconds{1min}.count();
  return is_due && rdma::compare_and_swap(connection_, store_.next_sweep(), due, next) == due;
}

bool Sweeper::sweep() {
  const auto pick = [this](std::span<const Sighting> slots, const RecordCopies& records,
                           std::vector<std::size_t>& victims) {
    for (std::size_t i = 0; i < slots.size(); ++i) {
      if (finder_.has_expired(records[i].expiry())) victims.push_back(i);
    }
  };
  bool any_left = false;
  Duration owed{};
  for (Reaper::Haul haul; !haul.ended_a_lap && !stopping_;) {
    const Time started = scheduler_.now();
    haul = reaper_.step(/*only_expiring=*/true, pick);
    counters_.expired += haul.keys;
    any_left |= haul.seen > haul.keys;

    // It takes up to half of the time where it finds much, and a two-hundredth where little.
    owed += (scheduler_.now() - started) * (haul.keys * 16 > haul.seen ? 1 : 200);
    if (owed < kInterval / 4) continue;
    const std::uint64_t next = calendar_ms(scheduler_) + 2 * kInterval.count();
    rdma::Batch batch{connection_};
    batch.write(store_.next_sweep(), bytes_of(next));
    batch.wait();
    rest(std::min<Duration>(std::exchange(owed, {}), kInterval));
  }
  return any_left;
}

}  // namespace pippin::kv
