#include "kv/cluster/client/lock_records.h"

#include <mutex>

#include <pippin/rpc/serialize.h>
#include <pippin/size.h>

#include "kv/format/lock_record.h"
#include "runtime/backoff.h"
#include "sched/parallel_for.h"

namespace pippin::kv::cluster {
namespace {

/// Replaces the key's lock record of this version with `change`, or with the old record if `change`
/// is null. Returns whether the lock record was still there.
bool release(Router& router, const Key& key, std::uint64_t version, const LockRecord& lock,
             const LockRecord::Change* change, bool replaces_void = true) {
  const bool is_present =
      change != nullptr ? change->value.has_value() : lock.old_version != kAbsent;
  if (!is_present) return router.swap(key, version, {nullptr, Reserve::kUse, replaces_void});
  const RecordContents contents =
      change != nullptr
          ? RecordContents{.key = key, .value = *change->value, .expiry = change->expiry}
          : RecordContents{.key = key,
                           .value = lock.old_value,
                           .expiry = lock.old_expiry,
                           .version = lock.old_version};
  return router.swap(key, version, {&contents, Reserve::kUse, replaces_void});
}

void finish_committed(Router& router, const Router::Stored& stored,
                      const LockRecord& primary_lock) {
  parallel_for(router.scheduler(), primary_lock.changes.size(), [&](std::size_t i) {
    const LockRecord::Change& change = primary_lock.changes[i];
    if (change.key == primary_lock.primary_key) return;
    const Key key = router.key_of(change.key);
    const Router::Stored met = router.peek(key);
    if (met.is_lock_record && LockRecord::in(met.value).attempt == primary_lock.attempt)
      release(router, key, met.version, {}, &change);
  });
  release(router, router.key_of(primary_lock.primary_key), stored.version, primary_lock,
          primary_lock.change_of(primary_lock.primary_key), /*replaces_void=*/stored.is_void);
}

/// The state of a key once no attempt has it locked.
struct Outcome {
  Locker::Seen seen;

  /// If the lock record is still in place for lack of memory: the `Errc::kFull` error, and the lock
  /// record's version.
  std::exception_ptr no_room{};
  std::uint64_t lock_version = kAbsent;
  /// Such a lock record holds the changes of other keys, and must stay.
  bool is_committed_primary_lock = false;
  /// The attempt has committed on the primary, but a follower has no room for the commit, so it has
  /// not taken effect yet. `seen` is the state before it, and nothing may replace the lock record.
  bool is_undecided = false;
};

/// Runs `work`. Returns the error if `work` throws `Errc::kFull`, and passes on any other error.
std::exception_ptr unless_full(FunctionRef<void()> work) {
  try {
    work();
    return nullptr;
  } catch (const Error& error) {
    if (error.code() != Errc::kFull) throw;
    return std::current_exception();
  }
}

/// The state in which `release` would leave the key.
Locker::Seen outcome_of(const LockRecord& lock, const LockRecord::Change* change,
                        std::uint64_t version) {
  if (change == nullptr) return {lock.old_version, std::string{lock.old_value}, lock.old_expiry};
  return change->value ? Locker::Seen{version, std::string{*change->value}, change->expiry}
                       : Locker::Seen{};
}

/// Aborts another client's attempt, unless its primary lock has changed. Returns `Errc::kFull` if
/// it has changed, and the change cannot be replicated.
std::exception_ptr abort_attempt(Router& router, const Key& primary_key, std::uint64_t version,
                                 const LockRecord& primary_lock) {
  if (!unless_full([&] { release(router, primary_key, version, primary_lock, nullptr); }))
    return nullptr;
  return unless_full([&] { router.void_lock(primary_key, version); });
}

std::optional<Outcome> try_to_resolve(Router& router, const Key& key, OnConflict on_conflict) {
  constexpr unsigned kFewestDoublings = 4;
  constexpr unsigned kMostDoublings = 11;
  std::uint64_t awaited = 0;
  Time since{};
  for (unsigned tries = kFewestDoublings;; ++tries) {
    const Router::Stored met = router.peek(key);
    if (!met.is_lock_record) return Outcome{{met.version, met.value, met.expiry}};
    const LockRecord lock = LockRecord::in(met.value);
    const Key primary_key = router.key_of(lock.primary_key);
    const bool is_primary_lock = lock.primary_key == key.text;
    const Router::Stored there = is_primary_lock ? met : router.peek(primary_key);
    const LockRecord primary_lock =
        there.is_lock_record ? LockRecord::in(there.value, there.is_void) : LockRecord{};
    const bool is_aborted = !there.is_lock_record || primary_lock.attempt != lock.attempt ||
                            (there.is_void && primary_lock.changes.empty());
    const bool has_committed = !is_aborted && !primary_lock.changes.empty();
    const auto state_after = [&](const LockRecord::Change* change) {
      const Locker::Seen seen = outcome_of(lock, change, met.version);
      return router.clock().has_passed(seen.expiry) ? Locker::Seen{} : seen;
    };
    if (is_aborted || has_committed) {
      const LockRecord::Change* const change =
          has_committed ? primary_lock.change_of(key.text) : nullptr;
      const std::exception_ptr no_room = unless_full([&] {
        if (has_committed && is_primary_lock) return finish_committed(router, there, primary_lock);
        release(router, key, met.version, lock, change);
      });
      // A missing primary lock proves an abort only if this lock record still exists afterward.
      // Otherwise the attempt may have committed and released all its locks since the first read.
      const auto is_unchanged = [&] {
        const Router::Stored now = router.peek(key);
        return now.version == met.version && now.is_void == met.is_void;
      };
      if (no_room && is_unchanged())
        return Outcome{state_after(change), no_room, met.version, has_committed && is_primary_lock};
    } else if (on_conflict == OnConflict::kGiveUp) {
      return std::nullopt;
    } else {
      if (std::exchange(awaited, lock.attempt) != lock.attempt) since = router.core().now();
      const bool is_overdue =
          router.core().now() - since >= std::chrono::milliseconds{lock.timeout_ms};
      if (on_conflict == OnConflict::kWait && !is_overdue) {
        runtime::back_off(router.core(), tries, kMostDoublings);
        continue;
      }
      if (const std::exception_ptr no_room =
              abort_attempt(router, primary_key, there.version, primary_lock))
        return Outcome{.seen = state_after(nullptr), .no_room = no_room, .is_undecided = true};
    }
    ++router.counters().intents_resolved;
  }
}

std::optional<Outcome> resolve_locks(Router& router, const Key& key, OnConflict on_conflict) {
  for (;;) {
    try {
      return try_to_resolve(router, key, on_conflict);
    } catch (const Error& error) {
      // The write in doubt was to another attempt's lock record. The next read shows whether it
      // took effect.
      if (error.code() != Errc::kOutcomeUnknown) throw;
    }
  }
}

class ClusterLocker final : public Locker {
 public:
  ClusterLocker(Router& router, std::chrono::milliseconds timeout)
      : router_{router}, timeout_ms_{static_cast<std::uint32_t>(timeout.count())} {}

  ~ClusterLocker() override {
    const Shield shield;
    try {
      let_go();
    } catch (const Error&) {
      // Any client that finds a leftover lock record will release it.
    }
  }

  std::optional<Seen> look(std::string_view key, Part /*part*/, OnConflict on_conflict) override {
    return find_past_locks(router_, router_.key_of(key), on_conflict);
  }

  std::optional<std::uint32_t> hold(std::string_view text, OnConflict on_conflict,
                                    std::optional<std::uint64_t> expected, Seen* seen) override {
    std::unique_lock turn{placing_primary_lock_};
    if (is_lost_) return std::nullopt;
    if (!held_.empty()) turn.unlock();
    const auto number = static_cast<std::uint32_t>(held_.size());
    Held& held = held_.emplace_back(Held{router_.key_of(text)});
    if (number == 0) losses_ = router_.routes().map().losses;
    is_lost_ |= number == 0;  // Until the primary lock is known to be in place.
    if (!place_lock(held, on_conflict, expected, seen)) return std::nullopt;
    if (number == 0) is_lost_ = false;
    return number;
  }

  bool commit(std::span<const Change> changes) override {
    Held& primary_lock = held_.front();
    LockRecord decision = LockRecord::in(primary_lock.lock);
    // A read-only attempt commits by releasing its primary lock, as an abort does. If that
    // succeeds, no other client has aborted the attempt.
    if (changes.empty()) return release_unchanged(primary_lock);

    // Until transactions were announced, a partition could be rolled back with one of the locks.
    if (changes.size() > 1 && router_.routes().announce_transactions() != losses_) return false;
    for (const auto& [number, value, expiry] : changes)
      decision.changes.push_back({held_[number].key.text, value, expiry});
    std::ranges::sort(decision.changes, {}, &LockRecord::Change::key);
    if (decision.change_of(decision.primary_key) != nullptr) decision.old_value = {};
    const std::uint64_t pending = primary_lock.version;
    std::string bytes = encode(decision);
    const std::uint64_t committed = new_version();
    is_in_doubt_ = true;
    const bool won = swap_in(primary_lock.key, pending, bytes, committed);
    is_in_doubt_ = false;
    if (won) primary_lock = {primary_lock.key, committed, std::move(bytes)};
    return won;
  }

 private:
  struct Held {
    Key key;
    std::uint64_t version = kAbsent;  ///< Of the lock record, if it is or may be in place.
    std::string lock{};
  };

  static std::string encode(const LockRecord& lock) {
    if (const std::size_t size = rpc::encoded_size(lock); size > kMaxValueSize) {
      fail(Errc::kInvalidArgument,
           "in a cluster, what a transaction writes, and each value that it replaces, is limited "
           "to just under {}, and this has {}; split it",
           format_size(kMaxValueSize), format_size(size));
    }
    return std::string{as_text(rpc::encode(lock))};
  }

  /// The owner chooses a lock record's version, so that it can recognize the lock record even if
  /// the outcome of the write is unknown.
  std::uint64_t new_version() { return router_.core().random().next() >> 11 | 1; }

  bool swap_in(const Key& key, std::uint64_t old, std::string_view lock, std::uint64_t version) {
    const RecordContents contents{
        .key = key, .value = lock, .kind = SlotWord::kLockRecord, .version = version};
    return router_.swap(key, old, {&contents, reserve});
  }

  bool place_lock(Held& held, OnConflict on_conflict, std::optional<std::uint64_t> expected,
                  Seen* seen) {
    for (;; held.version = kAbsent) {
      std::optional<Seen> old = clear_locks(router_, held.key, on_conflict);
      if (!old || old->version != expected.value_or(old->version)) return false;
      held.lock = encode(
          {attempt_, timeout_ms_, held_.front().key.text, old->version, old->expiry, old->value});
      held.version = new_version();
      try {
        if (!swap_in(held.key, old->version, held.lock, held.version)) continue;
      } catch (const Error& error) {
        if (error.code() != Errc::kOutcomeUnknown) throw;
        return false;  // A lock record changes no value, so the next attempt can simply start over.
      }
      if (seen != nullptr) *seen = std::move(*old);
      return true;
    }
  }

  bool release_unchanged(Held& held) {
    try {
      const bool was_held =
          release(router_, held.key, held.version, LockRecord::in(held.lock), nullptr,
                  /*replaces_void=*/false);
      held.version = kAbsent;
      return was_held;
    } catch (const Error& error) {
      if (error.code() != Errc::kOutcomeUnknown) throw;
      return false;
    }
  }

  void let_go() {
    if (held_.empty() || held_.front().lock.empty()) return;
    if (is_in_doubt_) {
      for (const Held& held : held_) find_past_locks(router_, held.key, OnConflict::kAbort);
      return;
    }
    const LockRecord primary_lock = LockRecord::in(held_.front().lock);
    const auto release_one = [&](const Held& held) {
      if (held.version == kAbsent) return;
      // If the primary lock was made void after the commit, its key has been erased, and releasing
      // it here would bring the key back. It is left to the next client that finds it.
      release(router_, held.key, held.version, LockRecord::in(held.lock),
              primary_lock.change_of(held.key.text),
              /*replaces_void=*/primary_lock.changes.empty());
    };
    parallel_for(router_.scheduler(), held_.size() - 1,
                 [&](std::size_t i) { release_one(held_[i + 1]); });
    release_one(held_.front());
  }

  Router& router_;
  std::uint32_t timeout_ms_;
  std::uint64_t attempt_ = router_.core().random().next();
  sched::LocalMutex placing_primary_lock_{router_.scheduler()};
  bool is_lost_ = false;
  bool is_in_doubt_ = false;
  std::uint64_t losses_ = 0;  // `Map::losses` when the first lock was placed.
  std::deque<Held> held_;     // The first is the primary lock.
};

}  // namespace

std::optional<Locker::Seen> find_past_locks(Router& router, const Key& key,
                                            OnConflict on_conflict) {
  std::optional<Outcome> outcome = resolve_locks(router, key, on_conflict);
  return outcome ? std::optional{std::move(outcome->seen)} : std::nullopt;
}

std::optional<Locker::Seen> clear_locks(Router& router, const Key& key, OnConflict on_conflict) {
  std::optional<Outcome> outcome = resolve_locks(router, key, on_conflict);
  if (outcome && outcome->no_room) std::rethrow_exception(outcome->no_room);
  return outcome ? std::optional{std::move(outcome->seen)} : std::nullopt;
}

std::optional<bool> clear_locks_or_erase(Router& router, const Key& key) {
  const Outcome outcome = resolve_locks(router, key, OnConflict::kWait).value();
  if (outcome.is_committed_primary_lock || outcome.is_undecided) {
    if (outcome.seen.version == kAbsent) return false;
    if (outcome.is_undecided) std::rethrow_exception(outcome.no_room);
    return router.void_lock(key, outcome.lock_version) ? std::optional{true} : std::nullopt;
  }
  if (!outcome.no_room || !router.swap(key, outcome.lock_version, {.replaces_void = true}))
    return std::nullopt;
  return outcome.seen.version != kAbsent;
}

void LocksOfSnapshot::resolve(
    FunctionRef<void(std::string_view, std::string_view, Expiry)> take) const {
  std::map<std::string_view, LockRecord> all;
  for (const auto& [key, stored] : locks_)
    all.emplace(key, LockRecord::in(stored.first, stored.second));
  for (const auto& [key, lock] : all) {
    const auto primary_lock = all.find(lock.primary_key);
    const bool has_primary_lock =
        primary_lock != all.end() && primary_lock->second.attempt == lock.attempt;
    const Locker::Seen seen =
        outcome_of(lock, has_primary_lock ? primary_lock->second.change_of(key) : nullptr, 1);
    if (seen.version != kAbsent) take(key, seen.value, seen.expiry);
  }
}

std::unique_ptr<Locker> open_cluster_locker(Router& router, std::chrono::milliseconds timeout) {
  return std::make_unique<ClusterLocker>(router, timeout);
}

}  // namespace pippin::kv::cluster
