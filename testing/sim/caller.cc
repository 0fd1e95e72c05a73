#include "testing/sim/caller.h"

#include <deque>
#include <map>

#include "kv/store/dump.h"
#include "kv/store/session.h"
#include "kv/store/transaction_attempt.h"
#include "runtime/simulation.h"
#include "testing/sim/disk.h"

namespace pippin::sim {
namespace {

using kv::Operation;
using Effect = Access::Effect;
using Test = Access::Test;

/// A value is a name, a colon, and padding that repeats the name's last letter.
std::string padded(const std::string& name, std::size_t padding) {
  return name + ':' + std::string(padding, name.back());
}

check::Value name_in(std::optional<std::string_view> value) {
  if (!value) return std::nullopt;
  const std::size_t colon = value->find(':');
  if (colon == 0 || colon == std::string_view::npos ||
      value->find_first_not_of((*value)[colon - 1], colon + 1) != std::string_view::npos) {
    fail(Errc::kCorrupt, "the store gave back {}, which nobody wrote", quote(*value));
  }
  return std::string{value->substr(0, colon)};
}

/// The true time, whatever the error of this compute node's clock.
std::uint64_t calendar_now() {
  const runtime::Simulation* const simulation = runtime::Simulation::of_thread();
  const auto now = simulation != nullptr ? simulation->calendar_time()
                                         : sched::Scheduler::here().calendar_time();
  return static_cast<std::uint64_t>(now.time_since_epoch() / std::chrono::milliseconds{1});
}

std::uint64_t expiry_after(kv::Ttl ttl) {
  return ttl ? calendar_now() + static_cast<std::uint64_t>(ttl->count()) : 0;
}

/// Performs one operation. On entry, `access` holds what to write. Before the store is called,
/// `access` is set to describe a successful call, so that it is usable if the outcome is unknown.
void perform(kv::Backend& client, Operation operation, const std::string& key,
             const Caller::Extras& extras, Access& access) {
  std::string value = padded(access.written.value_or("?"), extras.padding);
  if (operation == Operation::kGet) {
    access = {access.key, Test::kEquals};
    if (client.get(key, value)) access.seen = name_in(value);
  } else if (operation == Operation::kModify) {
    access.test = Test::kEquals;
    access.effect = Effect::kSetValueOnly;
    client.modify(key, [&](std::optional<std::string_view> old, std::string& next) {
      access.seen = name_in(old);
      next = value;
      return true;
    });
  } else {
    if (operation != Operation::kPut)
      access.test = operation == Operation::kInsert ? Test::kEquals : Test::kPresent;
    if (operation == Operation::kErase) access.written.reset();
    if (operation == Operation::kExpire) access.effect = Effect::kSetExpiryOnly;
    if (client.write(operation, key, value, extras.ttl)) return;
    access = {access.key, operation == Operation::kInsert ? Test::kPresent : Test::kEquals};
  }
}

}  // namespace

check::Moment Caller::next_event() {
  events_.push_back(Clock::now());
  return static_cast<check::Moment>(events_.size());
}

Caller::Reply Caller::record(FunctionRef<void(AtomicCall&)> perform) {
  AtomicCall atomic_call{.accesses = {}, .began = next_event(), .began_ms = calendar_now()};
  try {
    perform(atomic_call);
  } catch (const Error& error) {
    last_error_ = error.what();
    // A stalled client must be cut off before it blocks reclamation for this long, so this error
    // fails the trial.
    if (last_error_.find("has not moved on") != std::string::npos) throw;
    if (error.code() == Errc::kFull || error.code() == Errc::kTimedOut) return Reply::kRefused;
    if (error.code() == Errc::kConnectionLost || error.code() == Errc::kUnavailable)
      return Reply::kDisconnected;
    if (error.code() != Errc::kOutcomeUnknown) throw;
    // If a copy has no space for a write, the write must be refused before it commits. An unknown
    // outcome for that reason fails the trial.
    if (last_error_.find("has no room") != std::string::npos) throw;
    atomic_calls_.push_back(std::move(atomic_call));
    return Reply::kDisconnected;
  }
  atomic_call.ended = next_event();
  atomic_call.ended_ms = calendar_now();
  atomic_calls_.push_back(std::move(atomic_call));
  return Reply::kAnswered;
}

void Caller::add_to_history(const Who& who, Operation operation, const AtomicCall& atomic_call,
                            const Access& access) {
  static_assert(static_cast<int>(Operation::kModify) ==
                static_cast<int>(check::Operation::kModify));
  history_.calls.push_back(
      {.client = who.number,
       .operation = static_cast<check::Operation>(operation),
       .result = operation == Operation::kGet || access.effect != Effect::kNone,
       .key = access.key,
       .seen = access.seen,
       .written = access.written ? *access.written : next_name(),
       .began = atomic_call.began,
       .ended = atomic_call.ended});
}

Caller::Reply Caller::call(const Who& who, Operation operation, const std::string& key,
                           const Extras& extras) {
  if (operation == Operation::kCompareAndSet) return compare_and_set(who, key, extras);
  has_retimed_ |= operation == Operation::kExpire;
  bool is_kept = false;
  const Reply reply = record([&](AtomicCall& atomic_call) {
    Access& access = atomic_call.accesses.emplace_back(Access{
        who.store + key, Test::kNone, {}, Effect::kSet, next_name(), expiry_after(extras.ttl)});
    try {
      perform(who.client, operation, key, extras, access);
      is_kept = true;
    } catch (const Error& error) {
      is_kept = error.code() == Errc::kOutcomeUnknown;
      throw;
    }
  });
  if (is_kept && operation != Operation::kExpire)
    add_to_history(who, operation, atomic_calls_.back(), atomic_calls_.back().accesses[0]);
  return reply;
}

Caller::Reply Caller::compare_and_set(const Who& who, const std::string& key,
                                      const Extras& extras) {
  std::optional<kv::Item> item;
  check::Value seen;
  const Reply reply = record([&](AtomicCall& atomic_call) {
    item = who.client.get_item(key);
    if (item) seen = name_in(item->value);
    if (item &&
        value_of_version_.emplace(std::pair{who.store + key, item->version}, seen).first->second !=
            seen)
      fail(Errc::kCorrupt, "two values of the key {} have had the same version", quote(key));
    atomic_call.accesses.push_back({who.store + key, Test::kEquals, seen});
  });
  if (reply != Reply::kAnswered) return reply;
  return record([&](AtomicCall& atomic_call) {
    const std::string name = next_name();
    atomic_call.accesses.push_back(
        {who.store + key, Test::kEquals, seen, Effect::kSet, name, expiry_after(extras.ttl)});
    if (!who.client.write(Operation::kCompareAndSet, key, padded(name, extras.padding), extras.ttl,
                          item ? item->version : kv::kAbsent)) {
      atomic_call.accesses[0] = {who.store + key, has_retimed_ ? Test::kNone : Test::kDiffers,
                                 seen};
    }
  });
}

Caller::Reply Caller::transact(const Who& who, std::span<const Use> uses, bool throws) {
  struct Planned {};
  std::vector<std::string_view> declared;
  for (const Use& use : uses) {
    if (use.is_declared) declared.push_back(use.key);
  }
  const auto run = [&](kv::Transaction& transaction, AtomicCall& atomic_call) {
    atomic_call.accesses.clear();
    for (const Use& use : uses) {
      Access access{who.store + use.key};
      if (use.reads) access = {access.key, Test::kEquals, name_in(transaction.get(use.key))};
      if (use.writes && !throws) access.effect = Effect::kSet;
      if (use.writes && use.erases) {
        transaction.erase(use.key);
      } else if (use.writes) {
        access.written = next_name();
        access.expiry = expiry_after(use.extras.ttl);
        transaction.put(use.key, padded(*access.written, use.extras.padding), use.extras.ttl);
      }
      atomic_call.accesses.push_back(std::move(access));
    }
    if (throws) throw Planned{};
  };
  return record([&](AtomicCall& atomic_call) {
    try {
      kv::TransactionAttempt::repeat(who.client, declared, [&](kv::Transaction& transaction) {
        run(transaction, atomic_call);
      });
    } catch (const Planned&) {
      // The transaction threw on purpose. Its reads must still be consistent.
    }
  });
}

Caller::Reply Caller::run_pipeline(const Who& who, std::span<const Use> uses) {
  using Step = kv::StoreSession::Step;
  std::vector<Access> accesses;
  std::deque<std::string> values;
  std::vector<Step> steps;
  std::size_t done = 0;
  kv::StoreSession session{who.client};
  const check::Moment began = next_event();
  const std::uint64_t began_ms = calendar_now();
  const Reply reply = record([&](AtomicCall&) {
    for (const Use& use : uses) {
      Access& access = accesses.emplace_back(Access{who.store + use.key, Test::kEquals});
      Step& step = steps.emplace_back(Step{use.key, kv::StoreSession::Use::kGet});
      if (!use.writes) continue;
      access = {access.key, Test::kNone, {}, Effect::kSet, next_name()};
      step = {use.key, kv::StoreSession::Use::kPut,
              values.emplace_back(padded(*access.written, use.extras.padding))};
    }
    session.announce(steps);
    for (; done != steps.size(); ++done) {
      session.turn_to(done);
      if (uses[done].writes) {
        session.set(steps[done].key, steps[done].value, 0);
        continue;
      }
      session.get(steps[done].key, [&](const kv::ValueView& found) {
        if (found.is_present) accesses[done].seen = name_in(found.value);
      });
    }
  });

  const check::Moment ended = next_event();
  for (std::size_t step = 0; step < steps.size(); ++step) {
    const bool is_in_doubt = step >= done && reply == Reply::kDisconnected && uses[step].writes &&
                             (step == done || session.is_done(step));
    if (step >= done && !is_in_doubt) continue;
    const AtomicCall& part =
        atomic_calls_.emplace_back(AtomicCall{{accesses[step]},
                                              began,
                                              is_in_doubt ? check::kUnanswered : ended,
                                              began_ms,
                                              is_in_doubt ? UINT64_MAX : calendar_now(),
                                              static_cast<std::uint64_t>(began)});
    add_to_history(who, uses[step].writes ? Operation::kPut : Operation::kGet, part,
                   accesses[step]);
  }
  return reply;
}

Caller::Reply Caller::get_batch(const Who& who, std::span<const std::string_view> keys) {
  std::vector<std::optional<std::string>> values(keys.size());
  const Reply reply = record([&](AtomicCall&) { who.client.get_batch(keys, values); });
  if (reply != Reply::kAnswered) return reply;
  const AtomicCall whole = atomic_calls_.back();
  for (std::size_t i = 0; i < keys.size(); ++i) {
    AtomicCall& read = atomic_calls_.emplace_back(whole);
    read.accesses = {{who.store + std::string{keys[i]}, Test::kEquals, name_in(values[i])}};
    add_to_history(who, Operation::kGet, read, read.accesses[0]);
  }
  return reply;
}

Caller::Reply Caller::scan(const Who& who, std::span<const std::string> keys,
                           const kv::Range& range) {
  const bool is_ordered = who.client.describe().ordered;
  std::map<std::string, check::Value> found;
  const auto is_in_range = [&](std::string_view key) {
    return !is_ordered ||
           (key.starts_with(range.prefix) && key >= range.from && (!range.to || key < *range.to));
  };
  const auto note = [&](std::string_view key, std::string_view value) {
    if (!is_in_range(key) || (is_ordered && !found.empty() && key <= found.rbegin()->first)) {
      fail(Errc::kCorrupt, "a scan gave the key {} out of order, or outside its range", quote(key));
    }
    found[std::string{key}] = name_in(value);
    return true;
  };
  const Reply reply = record([&](AtomicCall&) {
    if (is_ordered) return void(who.client.scan(range, note));
    std::string spare;
    for (kv::Position position; !position.is_over;) {
      const kv::Backend::PageLoan page = who.client.read_page(position, 1);
      position = page->position;
      for (const auto& [key, value, outline] : page->entries) {
        if (value || who.client.get(key, spare)) note(key, value.value_or(spare));
      }
    }
  });
  if (reply != Reply::kAnswered) return reply;

  const bool was_cut_short = is_ordered && found.size() == range.limit;
  const AtomicCall whole = atomic_calls_.back();
  for (const std::string& key : keys) {
    if (!is_in_range(key) || (was_cut_short && key > found.rbegin()->first)) continue;
    AtomicCall& read = atomic_calls_.emplace_back(whole);
    read.accesses = {
        {who.store + key, Test::kEquals, found.contains(key) ? found[key] : std::nullopt}};
    add_to_history(who, Operation::kGet, read, read.accesses[0]);
  }
  return reply;
}

void Caller::add_reads(const AtomicCall& whole, std::vector<Access> reads, std::size_t together) {
  for (std::size_t i = 0; i < reads.size(); ++i) {
    if (i == 0 || i >= together) atomic_calls_.push_back(whole);
    atomic_calls_.back().accesses.push_back(std::move(reads[i]));
  }
}

Caller::Reply Caller::dump(const std::string& url, const kv::Options& options,
                           const std::string& store, std::span<const std::string> keys,
                           std::size_t together) {
  Disk disk{1};
  const auto folder = disk.open();
  const Reply reply = record(
      [&](AtomicCall&) { kv::dump_store(url, options, *folder, "dump", [](const auto&) {}); });
  if (reply != Reply::kAnswered) return reply;
  AtomicCall whole = atomic_calls_.back();
  whole.is_dump = true;
  std::map<std::string, check::Value, std::less<>> found;
  kv::SnapshotReader{*folder, "dump"}.load_all([&](const kv::SnapshotPair& pair) {
    if (!found.emplace(pair.key, name_in(pair.value)).second)
      fail(Errc::kCorrupt, "a dump has the key {} twice", quote(pair.key));
  });
  std::vector<Access> reads;
  for (const std::string& key : keys) reads.push_back({store + key, Test::kEquals, found[key]});
  add_reads(whole, std::move(reads), together);
  return reply;
}

void Caller::note_recovery(const Who& who, std::span<const std::string> keys, std::size_t together,
                           std::optional<Time> earliest, Time crash) {
  const auto event_at = [this](Time time) {
    return static_cast<check::Moment>(std::ranges::lower_bound(events_, time) - events_.begin());
  };
  std::vector<Access> reads;
  std::vector<Access> writes;
  for (const std::string& key : keys) {
    who.client.look(key, [&](const kv::ValueView& found) {
      const check::Value name = found.is_present ? name_in(found.value) : std::nullopt;
      if (name && !earliest)
        fail(Errc::kCorrupt, "the key {} has outlived a node without a disk", quote(key));
      reads.push_back({who.store + key, Test::kEquals, name});
      writes.push_back({who.store + key, Test::kNone, {}, Effect::kSet, name, found.expiry});
    });
  }
  if (earliest)
    add_reads({{},
               event_at(std::min(*earliest, crash)) + 1,
               event_at(crash + Duration{1}) + 1,
               0,
               calendar_now()},
              std::move(reads), together);
  // Leave a gap. Otherwise the first write would count as concurrent with the reads, and could
  // explain whatever they found.
  next_event();
  for (Access& write : writes)
    atomic_calls_.push_back({{std::move(write)}, next_event(), next_event(), 0, 0});
}

}  // namespace pippin::sim
