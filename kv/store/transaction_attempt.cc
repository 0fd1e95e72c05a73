#include "kv/store/transaction_attempt.h"

#include "base/scope_guard.h"
#include "kv/node/client.h"
#include "runtime/backoff.h"
#include "sched/parallel_for.h"

namespace pippin::kv {
namespace {

using namespace std::chrono_literals;

constexpr unsigned kFailuresBeforeHolding = 4;

void check_key_count(std::size_t count) {
  if (count <= kMaxTransactionKeys) return;
  fail(Errc::kInvalidArgument,
       "a transaction is limited to {} keys (kv::kMaxTransactionKeys); split it",
       kMaxTransactionKeys);
}

/// Gets enough free memory for a whole attempt before it is retried. Otherwise the collection that
/// one of the attempt's allocations causes would invalidate its earlier allocations again.
void make_room(Backend& backend, std::size_t bytes, unsigned shortages, Reserve reserve) {
  constexpr unsigned kMostShortages = 8;
  backend.run_to_completion([&backend, bytes, shortages, reserve] {
    const ClientRef client{backend.sole_client()};
    if (!client) return;
    if (shortages == kMostShortages) client->heap().throttle().refuse(bytes);
    Reservation{client->heap()}.allocate(SizeClass::at_least(std::min(bytes, kMaxValueSize)),
                                         reserve);
  });
}

}  // namespace

void TransactionAttempt::repeat(Backend& backend, const Keys& keys,
                                FunctionRef<void(Transaction&)> fn) {
  constexpr unsigned kMostDoublings = 6;
  constexpr unsigned kMostAttempts = 1000;
  backend.admit_call({});
  runtime::Core& core = backend.core();
  const Time deadline = core.now() + 30s;
  ExpectedAccesses expected_accesses;
  check_key_count(keys.views().size());
  for (const std::string_view key : keys.views()) {
    check_key_size(key.size());
    expected_accesses.emplace(key, ExpectedAccess::kWritten);
  }

  Reserve reserve = Reserve::kKeep;
  for (unsigned failures = 0, shortages = 0;;) {
    core.scheduler().yield_if_due();
    bool ran_short = false;
    std::size_t size = 0;
    {
      auto attempt = std::make_shared<TransactionAttempt>(backend, failures, reserve);

      // Destroying the attempt unlocks its keys, which parks. If the caller has a deadline, another
      // fiber does that.
      const ScopeGuard unlock{[&] {
        if (core.scheduler().current().inherited.timed)
          backend.detached_operations().drop(std::move(attempt));
      }};
      if (attempt->run_function(expected_accesses, fn)) {
        ++backend.counters().transactions;
        return;
      }

      if (expected_accesses.size() + attempt->accesses_.size() > kMaxTransactionKeys / 2)
        expected_accesses.clear();
      for (const auto& [key, access] : attempt->accesses_) {
        if (access.is_read) expected_accesses.emplace(key, ExpectedAccess::kRead);
        if (access.is_written) expected_accesses[key] = ExpectedAccess::kWritten;
      }
      ran_short = attempt->locker_->ran_short();
      size = attempt->size_in_heap();
      reserve = attempt->reserve_;
    }
    ++backend.counters().transaction_retries;
    if (ran_short) make_room(backend, size, ++shortages, reserve);
    if (++failures == kMostAttempts ||
        (failures > 4 * kFailuresBeforeHolding && core.now() > deadline)) {
      fail(
          Errc::kTimedOut,
          "a transaction has failed {} times, and had no effect; its function should be brief, and "
          "reach its keys only through the Transaction",
          failures);
    }
    runtime::back_off(core, failures, kMostDoublings);
  }
}

TransactionAttempt::TransactionAttempt(Backend& backend, unsigned failures, Reserve reserve)
    : backend_{backend}, holds_early_{failures >= kFailuresBeforeHolding}, reserve_{reserve} {
  // Later attempts ask other clients to wait longer before aborting them. Otherwise a slow
  // transaction could be aborted every time.
  const unsigned doublings = std::min(failures - std::min(failures, kFailuresBeforeHolding), 5U);
  timeout_ = std::min<std::chrono::milliseconds>(backend.queue_timeout(), 1h) * (1 << doublings);
}

template <class Work>
void TransactionAttempt::step(bool commits, Work work) {
  sched::Scheduler& scheduler = backend_.scheduler();
  if (sched::Scheduler::of_thread() != &scheduler)
    fail(Errc::kMisuse, "a transaction was used from another core");
  scheduler.check_may_park();
  const auto guarded = [this, work = std::move(work), commits] {
    if (std::exchange(is_busy_, true)) {
      fail(Errc::kMisuse,
           "a transaction was used while a call on it was unfinished; read several keys at once "
           "with Transaction::fetch");
    }
    try {
      if (!locker_) locker_ = backend_.open_locker(timeout_);
      locker_->reserve = reserve_;
      work();
    } catch (const Error& error) {
      is_busy_ = false;
      // Only the commit can leave the outcome unknown. An intent changes no value, whether or not
      // it was placed.
      if (error.code() == Errc::kOutcomeUnknown && !(commits && is_committing_))
        fail(Errc::kConnectionLost,
             "a transaction had no effect, since it lost its connection to a memory node");
      throw;
    }
    is_busy_ = false;
  };
  if (!scheduler.current().inherited.timed) return guarded();
  backend_.detached_operations().run([self = shared_from_this(), guarded] { guarded(); }, commits);
}

bool TransactionAttempt::run_function(const ExpectedAccesses& expected_accesses,
                                      FunctionRef<void(Transaction&)> fn) {
  std::vector<Entry*> to_write;
  for (const auto& [key, expected] : expected_accesses) {
    Entry& entry = *accesses_.emplace(key, Access{}).first;
    if (expected == ExpectedAccess::kWritten) to_write.push_back(&entry);
  }
  if (!expected_accesses.empty()) step(false, [this, to_write] { prepare(to_write); });
  if (is_lost_) return false;

  std::exception_ptr failure;
  try {
    Transaction transaction{*this};
    fn(transaction);
  } catch (const Cancelled&) {
    throw;
  } catch (...) {
    failure = std::current_exception();
    if (is_busy_) throw;
  }
  const bool writes = !failure && std::ranges::any_of(accesses_, [](const Entry& entry) {
    return entry.second.is_written;
  });
  const bool puts = writes && std::ranges::any_of(accesses_, [](const Entry& entry) {
                      return entry.second.is_written && entry.second.value;
                    });
  reserve_ = puts ? Reserve::kKeep : Reserve::kUse;
  step(writes, [this, writes] { is_lost_ = !conclude(writes); });
  if (is_lost_) return false;
  if (failure) std::rethrow_exception(failure);
  return true;
}

void TransactionAttempt::prepare(std::span<Entry* const> to_write) {
  std::vector<std::string_view> keys;
  for (const Entry* const entry : to_write) keys.emplace_back(entry->first);
  locker_->take_turns(keys);

  std::vector<Entry*> all;
  for (Entry& entry : accesses_) all.push_back(&entry);
  if (holds_early_) {
    is_lost_ = !std::ranges::all_of(
        all, [this](Entry* entry) { return hold(*entry, OnConflict::kWait, true); });
  } else {
    parallel_for(backend_.scheduler(), all.size(), [&](std::size_t i) { read(*all[i]); });
  }
}

std::size_t TransactionAttempt::size_in_heap() const {
  constexpr std::size_t kIntentAndSlack = 192;
  std::size_t size = 0;
  for (const auto& [key, access] : accesses_) {
    size += 2 * key.size() + kIntentAndSlack +
            (access.is_written && access.value ? access.value->size() * 9 / 8 : 0);
  }
  return size;
}

TransactionAttempt::Entry& TransactionAttempt::entry_of(std::string_view key) {
  auto place = accesses_.lower_bound(key);
  const bool is_new = place == accesses_.end() || place->first != key;
  if (!is_new && place->second.is_touched) return *place;
  check_key_size(key.size());
  check_key_count(touched_ + 1);
  if (is_new) place = accesses_.emplace_hint(place, key, Access{});
  place->second.is_touched = true;
  ++touched_;
  return *place;
}

void TransactionAttempt::read(Entry& entry) {
  auto& [text, access] = entry;
  // An attempt that already holds keys aborts the key's holder instead of waiting. The holder may
  // be waiting for one of this attempt's keys, which would be a deadlock.
  Locker::Seen seen =
      locker_->look(text, Part::kWhole, holds_early_ ? OnConflict::kAbort : OnConflict::kWait)
          .value();
  access.version = seen.version;
  if (seen.version == kAbsent || access.is_written) return;
  access.value = std::move(seen.value);
  access.expiry = seen.expiry;
}

bool TransactionAttempt::hold(Entry& entry, OnConflict on_conflict, bool reads) {
  auto& [text, access] = entry;
  Locker::Seen seen;
  access.hold = locker_->hold(text, on_conflict, access.is_read ? access.version : std::nullopt,
                              reads ? &seen : nullptr);
  if (access.hold && reads) {
    access.version = seen.version;
    access.expiry = seen.expiry;
    if (seen.version != kAbsent) access.value = std::move(seen.value);
  }
  return access.hold.has_value();
}

bool TransactionAttempt::is_unchanged(const Entry& entry) {
  const auto seen = locker_->look(entry.first, Part::kHeader, OnConflict::kGiveUp);
  return seen && entry.second.version == seen->version;
}

bool TransactionAttempt::all_together(std::span<Entry* const> entries,
                                      FunctionRef<bool(Entry&)> holds) {
  bool all = true;
  parallel_for(backend_.scheduler(), entries.size(), [&](std::size_t i) {
    if (!all || holds(*entries[i])) return;
    all = false;
    locker_->note_conflict(entries[i]->first);
  });
  return all;
}

// Validates the attempt's reads. A key that is found absent twice may have been present in between.
// With a single absent key that does no harm, because its check can serve as the serialization
// point. Several absent keys need their erasure stamps to prove that all were absent at once.
bool TransactionAttempt::check_reads(std::span<Entry* const> absent,
                                     std::span<Entry* const> present) {
  const auto check = [this](const Entry& entry) { return is_unchanged(entry); };
  const bool needs_stamps = absent.size() > 1;
  const auto stamp_and_check = [&](Entry& entry) {
    std::optional<std::uint64_t>& stamp = entry.second.erasure_stamp;
    if (!stamp && needs_stamps) stamp = backend_.erasure_stamp(entry.first);
    return is_unchanged(entry);
  };
  if (!all_together(absent, stamp_and_check) || !all_together(present, check) ||
      (needs_stamps && !all_together(absent, check))) {
    return false;
  }
  std::vector<Entry*> stamped;
  for (Entry& entry : accesses_) {
    if (entry.second.erasure_stamp) stamped.push_back(&entry);
  }
  return all_together(stamped, [this](const Entry& entry) {
    return entry.second.erasure_stamp == backend_.erasure_stamp(entry.first);
  });
}

bool TransactionAttempt::conclude(bool writes) {
  std::vector<Entry*> to_hold;
  std::vector<Entry*> to_check;
  std::vector<Entry*> absent;
  bool holds_any = false;
  for (Entry& entry : accesses_) {
    const Access& access = entry.second;
    holds_any |= access.hold.has_value();
    if (access.hold || !(access.is_read || (writes && access.is_written))) continue;
    if (writes && access.is_written) {
      to_hold.push_back(&entry);
    } else if (access.version == kAbsent) {
      absent.push_back(&entry);
    } else {
      to_check.push_back(&entry);
    }
  }
  holds_any |= !to_hold.empty();
  if (!holds_any && to_check.size() + absent.size() <= 1) return true;

  const OnConflict on_conflict = holds_early_ ? OnConflict::kAbort : OnConflict::kGiveUp;
  if (!all_together(to_hold, [&](Entry& entry) { return hold(entry, on_conflict, false); }) ||
      !check_reads(absent, to_check)) {
    return false;
  }
  if (!holds_any) return true;

  std::vector<Locker::Change> changes;
  for (const auto& [text, access] : accesses_) {
    if (writes && access.is_written && access.hold)
      changes.push_back({*access.hold, access.value, access.expiry});
  }
  is_committing_ = true;
  return locker_->commit(changes);
}

ValueView TransactionAttempt::look(std::string_view key) {
  Entry& entry = entry_of(key);
  Access& access = entry.second;
  if (!access.is_written) {
    if (!access.version) step(false, [this, &entry] { read(entry); });
    access.is_read = true;
  }
  const bool has_expired = access.is_written && backend_.clock().has_passed(access.expiry);
  if (!access.value || has_expired) return {};
  return {true, *access.value, access.expiry, access.version.value_or(kAbsent)};
}

std::optional<std::string> TransactionAttempt::get(std::string_view key) {
  const ValueView view = look(key);
  return view.is_present ? std::optional<std::string>{view.value} : std::nullopt;
}

std::uint64_t TransactionAttempt::erasure_stamp(std::string_view key) {
  Entry& entry = entry_of(key);
  step(false, [this, &entry] { entry.second.erasure_stamp = backend_.erasure_stamp(entry.first); });
  return entry.second.erasure_stamp.value();
}

std::vector<std::string> TransactionAttempt::keys() const {
  std::vector<std::string> all;
  all.reserve(accesses_.size());
  for (const auto& [key, access] : accesses_) all.push_back(key);
  return all;
}

void TransactionAttempt::fetch(const Keys& keys) {
  std::vector<Entry*> unread;
  for (const std::string_view key : keys.views()) {
    Entry& entry = entry_of(key);
    if (!entry.second.version && !entry.second.is_written) unread.push_back(&entry);
  }
  std::ranges::sort(unread, {},
                    [](const Entry* entry) -> std::string_view { return entry->first; });
  unread.erase(std::unique(unread.begin(), unread.end()), unread.end());
  step(false, [this, unread] {
    parallel_for(backend_.scheduler(), unread.size(), [&](std::size_t i) { read(*unread[i]); });
  });
}

void TransactionAttempt::write(std::string_view key, std::optional<std::string_view> value,
                               Ttl ttl) {
  write_until(key, value, backend_.expiry_of(ttl));
}

void TransactionAttempt::write_until(std::string_view key, std::optional<std::string_view> value,
                                     Expiry expiry) {
  check_value_size(value.value_or("").size());
  Access& access = entry_of(key).second;
  if (access.is_written && access.value) written_bytes_ -= access.value->size();
  written_bytes_ += value.value_or("").size();
  access.value = value;
  access.expiry = expiry;
  access.is_written = true;
}

std::optional<std::string> Transaction::get(std::string_view key) { return attempt_.get(key); }

void Transaction::fetch(const Keys& keys) { attempt_.fetch(keys); }

void Transaction::put(std::string_view key, std::string_view value, Ttl ttl) {
  attempt_.write(key, value, ttl);
}

void Transaction::erase(std::string_view key) { attempt_.write(key, std::nullopt, {}); }

}  // namespace pippin::kv
