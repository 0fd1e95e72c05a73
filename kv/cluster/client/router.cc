#include "kv/cluster/client/router.h"

#include <ranges>

#include "kv/cluster/client/cluster_locker.h"
#include "kv/cluster/client/commit_order.h"
#include "kv/cluster/client/lock_records.h"
#include "kv/cluster/client/merged_walk.h"
#include "kv/cluster/client/prober.h"
#include "kv/cluster/client/replica_step.h"
#include "sched/parallel_for.h"

namespace pippin::kv::cluster {
namespace {

using MapGuard = RoutingTable::MapGuard;

Options options_for_replicas(Options options, const StoreEntry& store, const Map& map) {
  options.cache_bytes /= std::max<std::size_t>(map.members.size(), 1);
  options.create = true;
  options.index = store.index;
  options.keys = store.keys;
  options.evict = store.evicts;
  return options;
}

bool is_lost_connection(const Error& error) {
  return error.code() == Errc::kConnectionLost || error.code() == Errc::kOutcomeUnknown;
}

/// Whether a reader must replicate a record that is not marked as replicated. The exception is a
/// record that a sole copy received while it was a follower. That record predates the current map
/// version, so the node's `Repairer` will copy it to the learners. A reader that tried could fail
/// on a full learner.
bool must_replicate(const MapGuard& guard, const Key& key, const ReplicaStep& step) {
  const Partition& partition = guard.map().partitions[guard.map().partition_of(key)];
  return partition.copies.size() > 1 ||
         (!partition.learners.empty() && !step.record().header().is_copy());
}

/// Changes the state of a lock record on one copy, and returns whether it was the expected one.
bool mark_on(Client& replica, const Key& key, Expected expected, LockState state) {
  for (ReplicaStep step{replica, key};; step.prepare_retry()) {
    step.read(Part::kHeader);
    if (!step.is_replaceable(expected)) return false;
    if (step.mark_lock(state)) return true;
  }
}

}  // namespace

Router::Router(runtime::Core& core, const std::shared_ptr<MapCache>& map_cache,
               const Options& options, std::unique_ptr<EtcdClient> etcd_client)
    : Backend{core, options},
      store_{*map_cache->latest()->store(options.name)},
      routes_{core, map_cache, options_for_replicas(options, store_, *map_cache->latest()), *this} {
  clock_ = &routes_.clock();
  hash_seed_ = replica_seed(store_.name, routes_.map().id);
  if (!etcd_client) return;
  const std::shared_ptr<EtcdClient> own = std::move(etcd_client);
  scheduler_.spawn(watcher_, {sched::Role::kService}, [map_cache, own] { map_cache->follow(*own); })
      .set_name("cluster watcher");
  scheduler_
      .spawn(watcher_, {sched::Role::kService},
             [this, own, fabric = options.fabric] { Prober{fabric}.complain(routes_, *own); })
      .set_name("cluster prober");
}

void Router::await_first_tries() {
  routes_.await_first_tries();
  for (const Peer* const peer : routes_.peers()) {
    try {
      if (peer->client() == nullptr) std::rethrow_exception(peer->failure());
    } catch (const Error& error) {
      const bool may_pass = error.code() == Errc::kUnavailable || error.code() == Errc::kTimedOut;
      if (!may_pass && !is_lost_connection(error)) throw;
    }
  }
}

template <class Enter, class Work>
void Router::repeat(Enter enter, Work work) {
  RoutingTable::RetryDeadline deadline;
  for (std::string complaint = "a lease has lapsed";;) {
    try {
      const MapGuard guard = enter(deadline);
      if (work(guard)) return;
    } catch (const Error& error) {
      if (!is_lost_connection(error)) throw;
      complaint = error.what();
    }
    routes_.wait_a_moment(deadline, [&] { return complaint; });
  }
}

template <class Work>
void Router::on_partition(const Key& key, Work work, const bool& has_committed) {
  const std::size_t number = routes_.map().partition_of(key);
  std::optional<Time> refusal_due;
  const auto bear_with_full_nodes = [&](const MapGuard& guard) {
    try {
      return work(guard);
    } catch (const NoRoom& error) {
      // A full learner soon drops out of the partition. So wait and retry as for a lost node,
      // instead of failing the operation.
      for (std::size_t i = guard.map().partitions[number].copies.size(); i < guard.peers().size();
           ++i) {
        if (&guard.clients()[i]->heap() != error.heap) continue;
        fail(Errc::kConnectionLost, "the memory node at {} is too full to learn the key",
             guard.peers()[i]->url());
      }
      // Two kinds of shortage may pass, and are retried for one lease period. Eviction may have
      // failed only because some members do not answer. And a collection may have taken the memory
      // that a committed write had reserved on a follower, which other writers now hold for a
      // moment.
      const auto is_open = [&](const Peer* peer) { return peer->is_open(core_.now()); };
      if (!has_committed && (!store_.evicts || std::ranges::all_of(routes_.peers(), is_open)))
        throw;
      if (!refusal_due) refusal_due = core_.now() + guard.map().lease();
      if (core_.now() >= *refusal_due) throw;
      return false;
    }
  };
  repeat(
      [&](RoutingTable::RetryDeadline& deadline) { return routes_.to_partition(number, deadline); },
      bear_with_full_nodes);
}

template <class Work>
void Router::on_all(Work work) {
  repeat([&](RoutingTable::RetryDeadline& deadline) { return routes_.to_all(deadline); },
         [&](const MapGuard& guard) {
           work(guard);
           return guard.is_still_good();
         });
}

void Router::inspect(const Key& key, FunctionRef<void(const ReplicaStep&)> take) {
  scheduler_.yield_if_due();
  std::exception_ptr failure;
  on_partition(key, [&](const MapGuard& guard) {
    bool is_shown = false;
    const auto show = [&](const ReplicaStep& step) {
      is_shown = guard.is_still_good();
      try {
        if (is_shown) take(step);
      } catch (const Error&) {
        // An error from `take` must not cause a retry, even if its code is that of a lost
        // connection.
        failure = std::current_exception();
      }
    };
    Client& primary = *guard.clients().front();
    primary.count_calls(Operation::kGet, 1);
    // Any replica may evict the key, so each must know that it is in use.
    for (const ClientRef& replica : guard.clients()) replica->note_use(key, 0);
    ReplicaStep step{primary, key};
    std::exception_ptr no_room;
    try {
      for (bool is_answer = false; !is_answer;) {
        step.read(Part::kWhole);
        step.unpin();
        is_answer = !step.has_slot() || (step.is_live() && !step.has_expired());
        const bool is_unreplicated =
            step.has_slot() && !step.is_replicated() && must_replicate(guard, key, step);
        if (!is_answer || is_unreplicated) replicator_.replicate(key, guard.clients());
      }
      show(step);
    } catch (const Error& error) {
      if (error.code() != Errc::kFull) throw;
      no_room = std::current_exception();
    }
    if (no_room && !inspect_followers(guard, key, show)) std::rethrow_exception(no_room);
    return is_shown;
  });
  if (failure) std::rethrow_exception(failure);
}

// The primary is read last, so a follower that differs from it is behind. A write that some copy
// lacks has been neither acknowledged nor shown to a reader, so the older state is a valid answer.
// A learner may lack any write, so its state is never the answer. But a learner may become a copy
// at any time, so it must not be behind the answer either.
bool Router::inspect_followers(const MapGuard& guard, const Key& key,
                               FunctionRef<void(const ReplicaStep&)> take) {
  std::deque<ReplicaStep> steps;
  for (const ClientRef& replica : guard.clients() | std::views::reverse) {
    steps.emplace_front(*replica, key).read(Part::kWhole);
    steps.front().unpin();
  }
  const auto state_of = [](const ReplicaStep& step) {
    return step.is_live() ? Expected{step.version(), step.lock_state()} : Expected{};
  };
  // A lock record commits only once every copy has it, and only in the term in which it was placed.
  // So its abort is final as soon as the copies that do have the record say so.
  const Expected newest = state_of(steps.front());
  if (newest.lock_state == LockState::kPending || newest.lock_state == LockState::kAborted) {
    const auto lags = [&](const ReplicaStep& step) {
      return step.version() == newest.version && step.lock_state() < newest.lock_state;
    };
    if (std::ranges::none_of(steps, [&](const auto& step) { return step.is_live() && lags(step); }))
      take(steps.front());
    return true;
  }
  const std::size_t copies = guard.map().partitions[guard.map().partition_of(key)].copies.size();
  ReplicaStep* oldest = &steps.front();
  for (std::size_t i = 1; i < steps.size(); ++i) {
    if (state_of(steps[i]) == newest || state_of(steps[i]) == state_of(*oldest)) continue;
    if (oldest != &steps.front() || i >= copies) return false;
    oldest = &steps[i];
  }
  // A commit reaches every copy before the primary lets go of the lock record. So a pending one
  // that the primary no longer has will never commit.
  if (oldest->lock_state() == LockState::kPending && oldest->version() != newest.version)
    oldest->assume_aborted();
  oldest->is_live() && !oldest->has_expired() ? take(*oldest)
                                              : take(ReplicaStep{*guard.clients().front(), key});
  return true;
}

void Router::look(std::string_view text, FunctionRef<void(const ValueView&)> take) {
  check_key_size(text.size());
  const Key key = key_of(text);
  bool is_locked = false;
  inspect(key, [&](const ReplicaStep& step) {
    is_locked = step.word().is_lock_record();
    if (!is_locked) take(step.has_slot() ? ValueView::of(step.record()) : ValueView{});
  });
  if (!is_locked) return;
  const Locker::Seen seen = find_past_locks(*this, key, OnConflict::kWaitOnce).value();
  take({seen.version != kAbsent, seen.value, seen.expiry, seen.version});
}

Router::Stored Router::peek(const Key& key) {
  Stored stored;
  inspect(key, [&](const ReplicaStep& step) {
    if (!step.has_slot()) return;
    stored = {{step.version(),
               std::string{step.record().value()},
               step.record().expiry(),
               {{}, step.word()}},
              step.lock_state()};
  });
  return stored;
}

void Router::replicate(const Key& key) {
  on_partition(key, [&](const MapGuard& guard) {
    replicator_.replicate(key, guard.clients(), Reserve::kKeep);
    return guard.is_still_good();
  });
}

bool Router::change(const Key& key, bool may_erase, std::optional<Act> act,
                    std::optional<Shortcut> shortcut) {
  bool has_committed = false;
  std::uint32_t committed_in = 0;
  std::string doubt;
  const auto try_once = [&](const MapGuard& guard) {
    const std::span<const ClientRef> replicas = guard.clients();
    const std::uint32_t term = term_of(key);
    if (has_committed && committed_in != term) {
      doubt = "its memory node was lost before the other copies had it";
      return true;
    }
    FollowerReservations rooms{replicas};
    if (const std::optional<Shortcut> first_try = std::exchange(shortcut, std::nullopt)) {
      try {
        (*first_try)(replicas, rooms, [&] {
          has_committed = true;
          committed_in = term;
        });
      } catch (const Error& error) {
        if (has_committed || error.code() != Errc::kOutcomeUnknown) throw;
        doubt = error.what();
        return true;
      }
      if (has_committed) return guard.is_still_good();
    }
    if (!act && !has_committed) return true;
    for (bool is_tried = false; !has_committed && !is_tried;) {
      rooms.allocate();
      try {
        const PrimaryOutcome outcome = (*act)(*replicas.front(), rooms);
        if (outcome == PrimaryOutcome::kDeferred) return true;
        has_committed = outcome == PrimaryOutcome::kChanged;
        committed_in = term;
      } catch (const Error& error) {
        if (error.code() != Errc::kOutcomeUnknown) throw;
        doubt = error.what();
        return true;
      }
      is_tried = !rooms.is_lacking();
    }
    if (replicas.size() > 1 || may_erase)
      replicator_.replicate(key, replicas, Reserve::kUse, &rooms);
    return guard.is_still_good();
  };
  try {
    on_partition(key, try_once, has_committed);
  } catch (const Error& error) {
    if (!has_committed) throw;
    doubt = error.what();
  } catch (const Cancelled&) {
    if (!has_committed || scheduler_.is_stopping()) throw;
    doubt = "it was cancelled while the cluster did not serve";
  }
  if (doubt.empty()) return has_committed;
  fail(Errc::kOutcomeUnknown, "a write to the key {} may or may not have taken effect: {}",
       quote(key.text), doubt);
}

bool Router::perform(Write& write) {
  const bool erases = write.operation == Operation::kErase;
  const bool computes =
      write.operation == Operation::kModify || write.operation == Operation::kExpire;
  const RecordContents given{.key = write.key, .value = write.value, .expiry = write.expiry};
  const auto act = [&](Client& primary, FollowerReservations& rooms) {
    if (!erases && !computes && !rooms.try_allocate(given.size(), Reserve::kKeep))
      return PrimaryOutcome::kUnchanged;
    const auto try_allocate = [&rooms](std::size_t size, Reserve reserve) {
      return rooms.try_allocate(size, reserve);
    };
    const FunctionRef<bool(std::size_t, Reserve)> reserve_copies{try_allocate};
    write.reserve_copies = &reserve_copies;
    write.answered = write.result = write.needs_all_copies = false;
    write.failure = nullptr;
    primary.answer(write);
    if (write.failure && primary.connection().has_failed())
      fail(Errc::kOutcomeUnknown, "its memory node was lost in mid-commit");
    return write.needs_all_copies ? PrimaryOutcome::kDeferred : changed_if(write.result);
  };
  const auto shortcut = [&](auto replicas, FollowerReservations& rooms, auto on_commit) {
    if (!erases && replicas.size() > 1)
      replicator_.try_write(write, replicas, rooms, nullptr, on_commit);
  };
  for (std::optional<Shortcut> first_try = shortcut;; first_try.reset()) {
    change(write.key, erases || write.revise != nullptr, act, first_try);
    if (!write.needs_all_copies) break;
    if (!erases) {
      clear_locks(*this, write.key, OnConflict::kWait);
    } else if (const std::optional<bool> was_present = clear_locks_or_erase(*this, write.key)) {
      return *was_present;
    }
  }
  if (write.failure) std::rethrow_exception(write.failure);
  return write.result;
}

std::size_t Router::put_in_order(std::span<Write> puts) {
  // Each put keeps its fiber until the last of its group has committed.
  const std::size_t count = std::min(puts.size(), kMostParallelFibers);
  CommitOrder order{scheduler_, count};
  parallel_for(scheduler_, count, [&](std::size_t i) {
    CommitOrder::Turn turn{order, i};
    const auto shortcut = [&](auto replicas, FollowerReservations& rooms, auto on_commit) {
      replicator_.try_write(puts[i], replicas, rooms, &turn, on_commit);
    };
    try {
      if (turn.may_come()) change(puts[i].key, /*may_erase=*/false, std::nullopt, shortcut);
    } catch (const Error& error) {
      // After any other error the put has had no effect, and its caller makes it again.
      if (error.code() != Errc::kOutcomeUnknown) return;
      puts[i].failure = std::current_exception();
      turn.end_in_doubt();
    }
  });
  const std::size_t done = order.count_done();
  if (done != kMostParallelFibers || puts[done - 1].failure) return done;
  return done + put_in_order(puts.subspan(done));
}

bool Router::swap(const Key& key, Expected expected, const Replacement& replacement) {
  const std::size_t bytes = replacement.contents != nullptr ? replacement.contents->size() : 0;
  const auto shortcut = [&](auto replicas, FollowerReservations& rooms, auto on_commit) {
    if (bytes != 0 && replicas.size() > 1)
      replicator_.try_swap(key, expected, replacement, replicas, rooms, on_commit);
  };
  bool is_swapped = false;
  const auto act = [&](Client& primary, FollowerReservations& rooms) {
    if (bytes != 0 && !rooms.try_allocate(bytes, replacement.reserve))
      return PrimaryOutcome::kUnchanged;
    primary.note_use(key, bytes);
    for (ReplicaStep step{primary, key}; !is_swapped; step.prepare_retry(replacement.reserve)) {
      step.read(Part::kHeader);
      if (!step.is_replaceable(expected)) break;
      is_swapped = bytes != 0 ? step.put(*replacement.contents) : step.put_tombstone();
    }
    return changed_if(is_swapped);
  };
  return change(key, /*may_erase=*/bytes == 0, act, shortcut);
}

bool Router::mark_lock(const Key& key, Expected expected, LockState state,
                       std::optional<std::uint32_t> term) {
  const auto is_in_term = [&] { return term.value_or(term_of(key)) == term_of(key); };
  const auto shortcut = [&](auto replicas, FollowerReservations& rooms, auto on_commit) {
    if (is_in_term()) replicator_.try_mark_lock(key, expected, state, replicas, rooms, on_commit);
  };
  const auto act = [&](Client& primary, FollowerReservations& /*rooms*/) {
    return changed_if(is_in_term() && mark_on(primary, key, expected, state));
  };
  return change(key, /*may_erase=*/false, act, shortcut);
}

void Router::abort_lock(const Key& key, std::uint64_t version) {
  on_partition(key, [&](const MapGuard& guard) {
    mark_on(*guard.clients().front(), key, {version, LockState::kPending}, LockState::kAborted);
    return true;
  });
}

void Router::stamp_erasure(const Key& key) {
  on_partition(key, [&](const MapGuard& guard) {
    Client& primary = *guard.clients().front();
    ErasureStamp::renew(primary.connection(), primary.heap().root(), key);
    return guard.is_still_good();
  });
}

ClientRef Router::primary_of(std::size_t partition) {
  if (!routes_.is_open(partition)) return nullptr;
  return routes_.to_partition_without_waiting(partition).clients().front();
}

// Eviction must remove a key from every copy. Otherwise a fail-over would make the key reappear or
// vanish.
bool Router::remove_everywhere(const Key& key, std::uint64_t version) {
  const std::size_t number = routes_.map().partition_of(key);
  if (!routes_.is_open(number)) return false;
  const MapGuard guard = routes_.to_partition_without_waiting(number);
  try {
    ReplicaStep step{*guard.clients().front(), key};
    for (bool is_tombstone = false; !is_tombstone; step.prepare_retry()) {
      step.read(Part::kHeader);
      if (step.version() != version || !step.word().has_value() || step.word().is_frozen())
        return false;
      is_tombstone = step.put_tombstone();
    }
    Replicator::clear_away(key, guard.clients());
    return true;
  } catch (const Error& error) {
    if (!is_lost_connection(error)) throw;
    return false;  // Do not fail the write that needs the memory: it may not involve the lost node.
  }
}

// A new primary has stamps of its own, unrelated to the old primary's. Adding the partition's term
// makes a change of primary alter the stamp.
std::uint64_t Router::erasure_stamp(std::string_view text) {
  const Key key = key_of(text);
  std::uint64_t stamp = 0;
  on_partition(key, [&](const MapGuard& guard) {
    stamp = guard.clients().front()->erasure_stamp(text) + term_of(key);
    return guard.is_still_good();
  });
  return stamp;
}

void Router::fill(Page& page, std::size_t wanted) {
  Position next;
  on_all([&](const MapGuard& guard) { next = read_merged_page(guard, page, wanted); });
  page.position = std::move(next);
}

std::size_t Router::count(Page& page) {
  fill(page, SIZE_MAX);
  return static_cast<std::size_t>(
      std::ranges::count_if(page.entries, [&](const Page::Entry& entry) {
        bool is_present = entry.outline.has_value();
        if (!is_present)
          look(entry.key, [&](const ValueView& found) { is_present = found.is_present; });
        return is_present;
      }));
}

// A collection takes long and does not need a stable map, so it holds no `MapGuard`, which would
// block map changes.
void Router::collect_all() {
  std::vector<ClientRef> clients;
  for (const Peer* const peer : routes_.peers()) clients.emplace_back(peer->client());
  for (const ClientRef& client : clients) {
    if (client) client->collect_all();
  }
}

std::uint64_t Router::used_memory() {
  std::uint64_t sum = 0;
  on_all([&](const MapGuard& guard) {
    sum = 0;
    for (const ClientRef& client : guard.clients()) sum += client->used_memory();
    sum /= std::clamp<std::size_t>(guard.clients().size(), 1,
                                   guard.map().copies);  // As in `describe`.
  });
  return sum;
}

std::unique_ptr<Locker> Router::open_locker(std::chrono::milliseconds timeout) {
  return open_cluster_locker(*this, timeout);
}

Description Router::describe() const {
  const IndexKind& index = IndexKind::named(store_.index);
  Description whole{.fabric = {},
                    .index = store_.index,
                    .sync = {},
                    .integer_keys = index.integer_keys,
                    .ordered = index.is_ordered,
                    .evicts = store_.evicts,
                    .keys = store_.keys};
  for (const Peer* const peer : routes_.peers()) {
    if (peer->client() == nullptr) continue;
    const rdma::Connection& connection = peer->client()->connection();
    whole.simulated = connection.traits().simulated;
    whole.memory += connection.membership().region_size /
                    std::min<std::size_t>(routes_.map().copies, routes_.peers().size());
  }
  return whole;
}

Statistics Router::statistics() const {
  Statistics sum = counters_;
  return sum += routes_.statistics();
}

void Router::stop() noexcept {
  routes_.close();
  detached_operations().finish();
  scheduler_.cancel(watcher_);
  scheduler_.wait_for(watcher_);
  routes_.stop();
}

void Router::report(runtime::Metrics& metrics) const {
  Backend::report(metrics);
  routes_.report(metrics);
  replicator_.report(metrics);
}

}  // namespace pippin::kv::cluster
