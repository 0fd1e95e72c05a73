#include "kv/store/transaction_attempt.h"

#include "base/scope_guard.h"
#include "kv/node/client.h"
#include "kv/store/consistent_read.h"
#include "runtime/backoff.h"
#include "sched/parallel_for.h"

namespace pippin::kv {
namespace {

using namespace std::chrono_literals;

constexpr unsigned kFailuresBeforeHolding = 4;

/// A reader tries for longer, since writers need a few commits to notice that it wants stamps.
constexpr unsigned kFailuresBeforeReaderHolds = 8;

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
  Forecast forecast;
  check_key_count(keys.views().size());
  for (const std::string_view key : keys.views()) {
    check_key_size(key.size());
    forecast.keys.emplace(key, Forecast::OfKey{.is_written = true});
  }

  for (unsigned shortages = 0;;) {
    core.scheduler().yield_if_due();
    bool ran_short = false;
    std::size_t size = 0;
    {
      auto attempt = std::make_shared<TransactionAttempt>(backend, forecast);

      // Destroying the attempt unlocks its keys, which parks. If the caller has a deadline, another
      // fiber does that.
      const ScopeGuard unlock{[&] {
        if (core.scheduler().current().inherited.timed)
          backend.detached_operations().drop(std::move(attempt));
      }};
      if (attempt->run_function(forecast, fn)) {
        ++backend.counters().transactions;
        return;
      }
      ran_short = attempt->locker_->ran_short();
      size = attempt->size_in_heap();
      attempt->update(forecast);
    }
    ++backend.counters().transaction_retries;
    if (ran_short) make_room(backend, size, ++shortages, forecast.reserve);
    const unsigned failures = forecast.failures;
    if (failures == kMostAttempts ||
        (failures > 4 * kFailuresBeforeHolding && core.now() > deadline)) {
      fail(
          Errc::kTimedOut,
          "a transaction has failed {} times, and had no effect; its function should be brief, and "
          "reach its keys only through the Transaction",
          failures);
    }
    if (!forecast.is_consistent) runtime::back_off(core, failures, kMostDoublings);
  }
}

void TransactionAttempt::update(Forecast& forecast) {
  ++forecast.failures;
  forecast.reserve = reserve_;
  if (writes_) forecast.only_reads = !*writes_;
  forecast.is_consistent = is_consistent_.value_or(false);
  if (forecast.keys.size() + accesses_.size() > kMaxTransactionKeys / 2) forecast.keys.clear();
  for (auto& [key, access] : accesses_) {
    if (!access.is_read && !access.is_written && !forecast.keys.contains(key)) continue;
    Forecast::OfKey& next = forecast.keys[key];
    next.is_written = !forecast.only_reads && (next.is_written || access.is_written);
    if (!is_consistent_.has_value() || !access.is_read) continue;
    // The next attempt may be on a new connection, where the address means nothing.
    next.seen.emplace(std::move(access.seen.value())).found = {};
  }
}

TransactionAttempt::TransactionAttempt(Backend& backend, const Forecast& forecast)
    : backend_{backend}, is_retry_{forecast.failures != 0}, reserve_{forecast.reserve} {
  const unsigned first = forecast.only_reads ? kFailuresBeforeReaderHolds : kFailuresBeforeHolding;
  holds_early_ = forecast.failures >= first;
  // Later attempts ask other clients to wait longer before aborting them. Otherwise a slow
  // transaction could be aborted every time.
  const unsigned doublings = holds_early_ ? std::min(forecast.failures - first, 5U) : 0;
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

bool TransactionAttempt::run_function(Forecast& forecast, FunctionRef<void(Transaction&)> fn) {
  std::vector<std::string_view> to_write;
  for (auto& [key, expected] : forecast.keys) {
    Entry& entry = *accesses_.emplace(key, Access{}).first;
    entry.second.seen = std::exchange(expected.seen, std::nullopt);
    entry.second.is_consistent = forecast.is_consistent && entry.second.seen;
    if (expected.is_written) to_write.emplace_back(entry.first);
  }
  if (!accesses_.empty()) step(false, [this, to_write] { prepare(to_write); });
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
  for (const auto& [key, access] : accesses_) {
    if (access.is_written && !failure)
      changes_.push_back({key, access.written_value, access.written_expiry});
  }
  writes_ = !changes_.empty();
  const bool puts =
      std::ranges::any_of(changes_, [](const Change& change) { return change.value.has_value(); });
  reserve_ = puts ? Reserve::kKeep : Reserve::kUse;
  step(*writes_, [this] { is_lost_ = !conclude(); });
  if (is_lost_) return false;
  if (failure) std::rethrow_exception(failure);
  return true;
}

void TransactionAttempt::prepare(std::span<const std::string_view> to_write) {
  locker_->take_turns(to_write);
  std::vector<Entry*> to_read;
  for (Entry& entry : accesses_) {
    if (holds_early_ || !entry.second.seen) to_read.push_back(&entry);
  }
  if (holds_early_) {
    is_lost_ = !std::ranges::all_of(
        to_read, [this](Entry* entry) { return hold(*entry, OnConflict::kWait, true); });
    return;
  }
  parallel_for(backend_.scheduler(), to_read.size(), [&](std::size_t i) { read(*to_read[i]); });
}

std::size_t TransactionAttempt::size_in_heap() const {
  constexpr std::size_t kIntentAndSlack = 192;
  std::size_t size = 0;
  for (const auto& [key, access] : accesses_) {
    size += 2 * key.size() + kIntentAndSlack +
            (access.written_value ? access.written_value->size() * 9 / 8 : 0);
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
  // An attempt that already holds keys aborts the key's holder instead of waiting. The holder may
  // be waiting for one of this attempt's keys, which would be a deadlock.
  entry.second.seen =
      locker_->look(entry.first, holds_early_ ? OnConflict::kAbort : OnConflict::kWaitOnce);
}

bool TransactionAttempt::hold(Entry& entry, OnConflict on_conflict, bool reads) {
  auto& [text, access] = entry;
  Locker::Seen seen;
  access.is_held = locker_->hold(text, on_conflict, access.is_read ? &access.seen.value() : nullptr,
                                 reads ? &seen : nullptr);
  if (access.is_held && reads) access.seen = std::move(seen);
  return access.is_held;
}

bool TransactionAttempt::all_together(std::span<Entry* const> entries,
                                      FunctionRef<bool(Entry&)> holds) {
  bool all = true;
  parallel_for(backend_.scheduler(), entries.size(), [&](std::size_t i) {
    if (!all || holds(*entries[i])) return;
    all = false;
    if (!changes_.empty()) locker_->note_conflict(entries[i]->first);
  });
  return all;
}

// Validates the attempt's reads. A key that is found absent twice may have been present in between.
// With a single absent key that does no harm, because its check can serve as the serialization
// point. Several absent keys need their erasure stamps to prove that all were absent at once.
bool TransactionAttempt::check_reads(std::span<Entry* const> absent,
                                     std::span<Entry* const> present) {
  const auto check = [this](const Entry& entry) {
    return locker_->is_unchanged(entry.first, entry.second.seen.value());
  };
  const bool needs_stamps = absent.size() > 1;
  const auto stamp_and_check = [&](Entry& entry) {
    std::optional<std::uint64_t>& stamp = entry.second.erasure_stamp;
    if (!stamp && needs_stamps) stamp = backend_.erasure_stamp(entry.first);
    return check(entry);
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

/// Validates the reads of an attempt that only reads, and leaves newer states for the next attempt.
bool TransactionAttempt::check_consistently() {
  std::vector<KeyState> states;
  std::vector<std::uint64_t> versions;
  for (auto& [key, access] : accesses_) {
    if (!access.is_read) continue;
    states.push_back({key, &access.seen.value()});
    versions.push_back(access.seen->version);
  }
  is_consistent_ = read_consistently(backend_, *locker_, states);
  return *is_consistent_ && std::ranges::equal(states, versions, {}, [](const KeyState& state) {
    return state.seen->version;
  });
}

bool TransactionAttempt::conclude() {
  const bool writes = !changes_.empty();
  std::vector<Entry*> to_hold;
  std::vector<Entry*> to_check;
  std::vector<Entry*> absent;
  bool holds_any = writes;
  bool are_consistent = true;
  bool watches = false;
  for (Entry& entry : accesses_) {
    const Access& access = entry.second;
    holds_any |= access.is_held;
    if (access.is_held || !(access.is_read || (writes && access.is_written))) continue;
    are_consistent &= access.is_consistent;
    watches |= access.erasure_stamp.has_value();
    if (writes && access.is_written) {
      to_hold.push_back(&entry);
    } else {
      (access.seen.value().version == kAbsent ? absent : to_check).push_back(&entry);
    }
  }
  if (!holds_any) {
    if ((are_consistent && !watches) || to_check.size() + absent.size() <= 1) return true;
    CommitStamps* const stamps = locker_->stamps();
    const bool is_contended = stamps != nullptr && stamps->are_readers_contended();
    if (is_contended && !watches ? check_consistently() : check_reads(absent, to_check))
      return true;
    if (stamps != nullptr && is_retry_) stamps->note_contended_read();
    return false;
  }

  locker_->propose(changes_);
  const OnConflict on_conflict = holds_early_ ? OnConflict::kAbort : OnConflict::kGiveUp;
  if (!all_together(to_hold, [&](Entry& entry) { return hold(entry, on_conflict, false); }))
    return false;
  // With an absent key the serialization point may be that key's check, which a stamp cannot name.
  CommitStamps* const stamps = writes && absent.empty() ? locker_->stamps() : nullptr;
  const auto stamp = stamps != nullptr ? stamps->draw() : std::nullopt;
  if (!check_reads(absent, to_check)) return false;
  is_committing_ = true;
  return locker_->commit(stamp);
}

ValueView TransactionAttempt::look(std::string_view key) {
  Entry& entry = entry_of(key);
  Access& access = entry.second;
  if (access.is_written) {
    if (!access.written_value || backend_.clock().has_passed(access.written_expiry)) return {};
    return {true, *access.written_value, access.written_expiry,
            access.seen ? access.seen->version : kAbsent};
  }
  if (!access.seen) step(false, [this, &entry] { read(entry); });
  access.is_read = true;
  const Locker::Seen& seen = access.seen.value();
  return {seen.version != kAbsent, seen.value, seen.expiry, seen.version};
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
    if (!entry.second.seen && !entry.second.is_written) unread.push_back(&entry);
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
  if (access.written_value) written_bytes_ -= access.written_value->size();
  written_bytes_ += value.value_or("").size();
  access.written_value = value;
  access.written_expiry = expiry;
  access.is_written = true;
}

std::optional<std::string> Transaction::get(std::string_view key) { return attempt_.get(key); }

void Transaction::fetch(const Keys& keys) { attempt_.fetch(keys); }

void Transaction::put(std::string_view key, std::string_view value, Ttl ttl) {
  attempt_.write(key, value, ttl);
}

void Transaction::erase(std::string_view key) { attempt_.write(key, std::nullopt, {}); }

}  // namespace pippin::kv
