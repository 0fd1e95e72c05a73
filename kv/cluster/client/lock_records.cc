#include "kv/cluster/client/lock_records.h"

#include "runtime/backoff.h"
#include "sched/parallel_for.h"

namespace pippin::kv::cluster {
namespace {

void finish_committed(Router& router, Expected expected, const LockRecord& primary_lock) {
  parallel_for(router.scheduler(), primary_lock.changes.size(), [&](std::size_t i) {
    const Change& change = primary_lock.changes[i];
    if (change.key == primary_lock.primary_key) return;
    const Key key = router.key_of(change.key);
    const Router::Stored met = router.peek(key);
    if (met.is_lock_record() && LockRecord::in(met.value).attempt == primary_lock.attempt)
      release(router, key, met.as_expected(), {}, &change);
  });
  release(router, router.key_of(primary_lock.primary_key), expected, primary_lock,
          primary_lock.change_of(primary_lock.primary_key));
}

/// The state of a key once no attempt has it locked.
struct Outcome {
  Locker::Seen seen;

  /// If the lock record is still in place for lack of memory: the `Errc::kFull` error, and the lock
  /// record.
  std::exception_ptr no_room{};
  Expected lock{};
  /// Such a lock record holds the changes of other keys, and must stay.
  bool is_committed_primary_lock = false;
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
Locker::Seen outcome_of(const LockRecord& lock, const Change* change, std::uint64_t lock_version) {
  if (change == nullptr) return {lock.old_version, std::string{lock.old_value}, lock.old_expiry};
  if (!change->value) return {};
  return {version_after(lock_version), std::string{*change->value}, change->expiry};
}

/// Reads a key until it has a state that no attempt can change any more.
class Resolver {
 public:
  Resolver(Router& router, const Key& key, OnConflict on_conflict)
      : router_{router}, key_{key}, on_conflict_{on_conflict} {}

  /// Returns nothing if it has given up.
  std::optional<Outcome> run() {
    for (;;) {
      try {
        const Router::Stored met = router_.peek(key_);
        if (!met.is_lock_record()) return Outcome{{met.version, met.value, met.expiry, met.found}};
        if (std::optional<Outcome> outcome = meet(met); outcome || has_given_up_) return outcome;
      } catch (const Error& error) {
        // The write in doubt was to another attempt's lock record. The next read shows whether it
        // took effect.
        if (error.code() != Errc::kOutcomeUnknown) throw;
      }
    }
  }

 private:
  static constexpr unsigned kFewestDoublings = 4;
  static constexpr unsigned kMostDoublings = 11;

  bool is_live(const Locker::Seen& seen) const { return !router_.clock().has_passed(seen.expiry); }

  /// Deals with the key's lock record. Returns nothing if the key must be read again.
  std::optional<Outcome> meet(const Router::Stored& met) {
    const LockRecord lock = LockRecord::in(met.value);
    if (awaited_ != lock.attempt) {
      if (awaited_ && on_conflict_ == OnConflict::kWaitOnce) {
        Locker::Seen old = outcome_of(lock, nullptr, met.version);
        if (is_live(old)) return Outcome{std::move(old)};
      }
      awaited_ = lock.attempt;
      since_ = router_.core().now();
    }
    const Key primary_key = router_.key_of(lock.primary_key);
    const Router::Stored there = lock.primary_key == key_.text ? met : router_.peek(primary_key);
    const LockRecord primary_lock =
        there.is_lock_record() ? LockRecord::in(there.value, there.lock_state) : LockRecord{};
    if (!there.is_lock_record() || primary_lock.attempt != lock.attempt)
      return apply_decision(met, lock, {});
    if (there.lock_state != LockState::kPending) return apply_decision(met, lock, primary_lock);

    const bool is_overdue =
        router_.core().now() - since_ >= std::chrono::milliseconds{lock.timeout_ms};
    if (on_conflict_ == OnConflict::kGiveUp) {
      has_given_up_ = true;
    } else if (on_conflict_ == OnConflict::kAbort || is_overdue) {
      router_.abort_lock(primary_key, there.version);
      ++router_.counters().intents_resolved;
    } else {
      runtime::back_off(router_.core(), tries_++, kMostDoublings);
    }
    return std::nullopt;
  }

  /// `primary_lock` has no changes if the attempt was aborted.
  std::optional<Outcome> apply_decision(const Router::Stored& met, const LockRecord& lock,
                                        const LockRecord& primary_lock) {
    const bool has_committed = !primary_lock.changes.empty();
    const Change* const change = primary_lock.change_of(key_.text);
    Locker::Seen seen = outcome_of(lock, change, met.version);
    // A reader leaves the release to the owner, who is most likely at it already. An erasure must
    // be carried out first, since only that changes the key's erasure stamp.
    if (has_committed && on_conflict_ == OnConflict::kWaitOnce && seen.version != kAbsent &&
        is_live(seen))
      return Outcome{std::move(seen)};

    const bool holds_changes = has_committed && lock.primary_key == key_.text;
    const std::exception_ptr no_room = unless_full([&] {
      if (holds_changes) return finish_committed(router_, met.as_expected(), primary_lock);
      release(router_, key_, met.as_expected(), lock, change);
    });
    ++router_.counters().intents_resolved;
    // A missing primary lock proves an abort only if this lock record still exists afterward.
    // Otherwise the attempt may have committed and released all its locks since the first read.
    if (!no_room || router_.peek(key_).as_expected() != met.as_expected()) return std::nullopt;
    return Outcome{is_live(seen) ? std::move(seen) : Locker::Seen{}, no_room, met.as_expected(),
                   holds_changes};
  }

  Router& router_;
  const Key& key_;
  OnConflict on_conflict_;
  std::optional<std::uint64_t> awaited_;  // The attempt whose lock record was met last.
  Time since_{};
  unsigned tries_ = kFewestDoublings;
  bool has_given_up_ = false;
};

}  // namespace

bool release(Router& router, const Key& key, Expected expected, const LockRecord& lock,
             const Change* change) {
  const bool is_present =
      change != nullptr ? change->value.has_value() : lock.old_version != kAbsent;
  if (!is_present) return router.swap(key, expected, {nullptr, Reserve::kUse});
  const RecordContents contents = change != nullptr
                                      ? RecordContents{.key = key,
                                                       .value = *change->value,
                                                       .expiry = change->expiry,
                                                       .version = version_after(expected.version)}
                                      : RecordContents{.key = key,
                                                       .value = lock.old_value,
                                                       .expiry = lock.old_expiry,
                                                       .version = lock.old_version};
  return router.swap(key, expected, {&contents, Reserve::kUse});
}

std::optional<Locker::Seen> find_past_locks(Router& router, const Key& key,
                                            OnConflict on_conflict) {
  std::optional<Outcome> outcome = Resolver{router, key, on_conflict}.run();
  return outcome ? std::optional{std::move(outcome->seen)} : std::nullopt;
}

std::optional<Locker::Seen> clear_locks(Router& router, const Key& key, OnConflict on_conflict) {
  std::optional<Outcome> outcome = Resolver{router, key, on_conflict}.run();
  if (outcome && outcome->no_room) std::rethrow_exception(outcome->no_room);
  return outcome ? std::optional{std::move(outcome->seen)} : std::nullopt;
}

std::optional<bool> clear_locks_or_erase(Router& router, const Key& key) {
  const Outcome outcome = Resolver{router, key, OnConflict::kWait}.run().value();
  if (outcome.is_committed_primary_lock) {
    if (outcome.seen.version == kAbsent) return false;
    return router.mark_lock(key, outcome.lock, LockState::kErased) ? std::optional{true}
                                                                   : std::nullopt;
  }
  if (!outcome.no_room || !router.swap(key, outcome.lock, {})) return std::nullopt;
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

}  // namespace pippin::kv::cluster
