#include "kv/gc/sweeper.h"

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
      // The store's next operation will hit the same error, and report it.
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

void Sweeper::look_for_work() {
  if (!fiber_.has_ended() || stopping_ || store_.is_replica) return;
  if (rdma::read_word(connection_, store_.expiring_writes()) !=
          rdma::read_word(connection_, store_.swept_writes()) &&
      fiber_.has_ended() && !stopping_)
    start();
}

// The counter of writes with an expiry (`expiring_writes`) is kept on the node, so that another
// client sweeps the records that this client leaves behind.
void Sweeper::run() {
  for (bool any_left = true; any_left || has_expiring_writes_;) {
    if (std::exchange(has_expiring_writes_, false))
      rdma::fetch_and_add(connection_, store_.expiring_writes(), 1);
    if (stopping_) return;
    rest(kInterval);
    if (stopping_) continue;
    const std::uint64_t news = rdma::read_word(connection_, store_.expiring_writes());
    any_left = news != rdma::read_word(connection_, store_.swept_writes());
    if (!any_left || !take_turn() || sweep() || stopping_) continue;
    rdma::Batch batch{connection_};
    batch.write(store_.swept_writes(), bytes_of(news));
    batch.wait();
    any_left = false;
  }
}

bool Sweeper::take_turn() {
  const std::uint64_t now = clock_.now_ms();
  const std::uint64_t due = rdma::read_word(connection_, store_.next_sweep());
  const std::uint64_t next = now + kInterval.count();
  // A due time far in the future was set by a clock that has since been turned back. Honoring it
  // would stop all sweeps until then.
  const bool is_due = due <= now || due > next + std::chrono::milliseconds{1min}.count();
  return is_due && rdma::compare_and_swap(connection_, store_.next_sweep(), due, next) == due;
}

bool Sweeper::sweep() {
  Expiry next_expiry = 0;
  bool any_left = false;
  Duration owed{};
  for (KeyRemover::Progress progress; !progress.ended_a_lap && !stopping_;) {
    const Time started = scheduler_.now();
    progress = remover_.remove_expired(next_expiry);
    counters_.expired += progress.keys;
    any_left |= progress.seen > progress.keys;

    // Rest in proportion to the work. The sweep takes up to half of the time while many keys turn
    // out to be expired, and about 1/200 of it while few do.
    owed += (scheduler_.now() - started) * (progress.keys * 16 > progress.seen ? 1 : 200);
    if (owed < kInterval / 4) continue;
    const std::uint64_t next = clock_.now_ms() + 2 * kInterval.count();
    rdma::Batch batch{connection_};
    batch.write(store_.next_sweep(), bytes_of(next));
    batch.wait();
    rest(std::min<Duration>(std::exchange(owed, {}), kInterval));
  }
  return any_left;
}

bool remove_all_expired(rdma::Connection& connection, Heap& heap, Statistics& counters,
                        Context* own, Expiry& next_expiry) {
  bool found = false;
  for (const CatalogEntry& store : Catalog{connection, heap.root()}.list()) {
    // Skip the replicas of other cluster stores. Only a client of such a store can remove a key
    // from all its copies.
    const bool is_own = own != nullptr && store.number == own->store.number;
    if (store.is_replica ? !is_own : rdma::read_word(connection, store.expiring_writes()) == 0)
      continue;
    std::optional<Context> other;
    KeyRemover remover{is_own ? *own : other.emplace(connection, heap, counters, store)};
    for (KeyRemover::Progress progress; !progress.ended_a_lap;) {
      progress = remover.remove_expired(next_expiry);
      counters.expired += progress.keys;
      found |= progress.keys != 0;
    }
  }
  return found;
}

}  // namespace pippin::kv
