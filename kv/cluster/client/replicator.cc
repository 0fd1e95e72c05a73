#include "kv/cluster/client/replicator.h"

#include "base/scope_guard.h"
#include "kv/cluster/client/replica_step.h"
#include "kv/format/cluster_map.h"

namespace pippin::kv::cluster {

void Replicator::clear_away(const Key& key, std::span<const ClientRef> replicas) {
  Replication{key, replicas}.run_while_erased();
}

Replicator::Replicator(sched::Scheduler& scheduler) {
  constexpr std::size_t kEntries = 256;
  for (std::size_t i = 0; i < kEntries; ++i) entries_.emplace_back(scheduler);
}

void Replicator::replicate(const Key& key, std::span<const ClientRef> replicas, Reserve reserve,
                           FollowerReservations* rooms) {
  const auto run = [&] {
    ++made_;
    Replication{key, replicas}.run(reserve, rooms);
  };
  ++asked_;
  KeyEntry& entry = entry_of(key);
  if (entry.users != 0 && entry.key != key.text) return run();
  if (entry.users++ == 0) entry.key = key.text;
  const ScopeGuard leave{[&entry] { --entry.users; }};

  // A replication that is already running may have read the primary before this caller's write, so
  // wait for a replication that begins later.
  for (const std::uint64_t needed = entry.begun + 1; entry.done < needed;) {
    if (entry.is_busy) {
      entry.waiting.wait();
      continue;
    }
    const ScopeGuard hand_over{[&entry] {
      entry.is_busy = false;
      entry.waiting.wake_all();
    }};
    entry.is_busy = true;
    ++entry.begun;
    run();
    entry.done = entry.begun;
  }
}

void Replicator::try_write(Write& write, std::span<const ClientRef> replicas,
                           FollowerReservations& rooms, CommitTurn* turn,
                           FunctionRef<void()> on_commit) {
  Client& primary = *replicas.front();
  primary.scheduler().yield_if_due();
  KeyEntry& entry = entry_of(write.key);
  const bool is_tracked = entry.users == 0;
  if ((!is_tracked && entry.key == write.key.text) || !primary.is_uncontended(write.key)) return;
  if (is_tracked) entry.key = write.key.text;
  entry.users += is_tracked ? 1 : 0;
  const ScopeGuard leave{[&] { entry.users -= is_tracked ? 1 : 0; }};

  const Time started = primary.scheduler().now();
  primary.note_use(write.key, record_size(write.key.text.size(), write.value.size()));
  Replication replication{write.key, replicas};
  if (!replication.commit(write, rooms, turn)) return;
  on_commit();
  primary.note_expiry(write.expiry);
  primary.count_call(write.operation, started);
  finish(replication, rooms);
}

void Replicator::try_swap(const Key& key, Expected expected, const Replacement& replacement,
                          std::span<const ClientRef> replicas, FollowerReservations& rooms,
                          FunctionRef<void()> on_commit) {
  replicas.front()->note_use(key, replacement.contents->size());
  Replication replication{key, replicas};
  if (!replication.swap(expected, replacement, rooms)) return;
  on_commit();
  finish(replication, rooms);
}

void Replicator::try_mark_lock(const Key& key, Expected expected, LockState state,
                               std::span<const ClientRef> replicas, FollowerReservations& rooms,
                               FunctionRef<void()> on_commit) {
  Replication replication{key, replicas};
  if (!replication.mark_lock(expected, state)) return;
  on_commit();
  finish(replication, rooms);
}

void Replicator::finish(Replication& replication, FollowerReservations& rooms) {
  ++asked_;
  ++made_;
  replication.run(Reserve::kUse, &rooms);
}

void Replicator::report(runtime::Metrics& metrics) const {
  metrics.counter({"pippin_cluster_settlings_total", "Times that a key was copied to followers."},
                  made_);
  metrics.counter({"pippin_cluster_settlings_shared_total",
                   "Replications of a key that another fiber's replication covered."},
                  asked_ - std::min(made_, asked_));
}

}  // namespace pippin::kv::cluster
