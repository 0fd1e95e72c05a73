#include "kv/node/client.h"

#include <numeric>

#include "kv/node/pipeliner.h"
#include "kv/txn/intent_locker.h"

namespace pippin::kv {

namespace {

/// A small node has too few keys to fill a large cache.
std::size_t cache_bytes_for(const rdma::Connection& connection, const Options& options) {
  return std::min(options.cache_bytes, std::max(connection.membership().region_size / 2, 8 * kMiB));
}

[[gnu::always_inline]] inline void assign(std::string& to, std::string_view from) {
  if (to.size() != from.size()) to.resize(from.size());
  copy_text(from, to.data());
}

}  // namespace

/// Counts an operation, and measures the latency of one in 64. Timing them all would be too slow:
/// reading the clock twice costs a quarter of a `get`.
class Client::Stopwatch {
 public:
  [[gnu::always_inline]] Stopwatch(Client& client, Operation operation)
      : client_{client}, kind_{static_cast<std::size_t>(operation)} {
    if (client.operations_[kind_]++ % kSampleEvery == 0) [[unlikely]]
      started_ = client.scheduler_.now();
  }
  Stopwatch(const Stopwatch&) = delete;
  Stopwatch& operator=(const Stopwatch&) = delete;

  [[gnu::always_inline]] ~Stopwatch() {
    if (started_ != sched::kNever) [[unlikely]]
      client_.record_latency(kind_, started_);
  }

 private:
  Client& client_;
  std::size_t kind_;
  Time started_ = sched::kNever;
};

[[gnu::noinline]] void Client::record_latency(std::size_t kind, Time started) {
  if (!latencies_[kind]) latencies_[kind] = std::make_unique<Histogram>();
  latencies_[kind]->record(static_cast<std::uint64_t>((scheduler_.now() - started).count()));
}

void Client::count_call(Operation operation, Time started) {
  const auto kind = static_cast<std::size_t>(operation);
  if (operations_[kind]++ % kSampleEvery == 0) record_latency(kind, started);
}

Client::Client(rdma::Connection& connection, const Options& options, const ClusterBinding& binding,
               const PolicyChoice& policy)
    : Backend{connection.core(), options},
      connection_{connection},
      root_{connection, binding.clock},
      heap_{connection, root_, options.reclaim_timeout},
      context_{connection,
               heap_,
               counters_,
               Catalog{connection, root_}.open(options, binding.cluster),
               {.keys = options.keys,
                .index_cache_bytes = cache_bytes_for(connection, options),
                .address_cache_bytes = cache_bytes_for(connection, options) / 4,
                .absorbs = policy.absorb,
                .replicas = binding.replicas}},
      evictor_{catalog_entry().evicts ? std::make_unique<Evictor>(context_) : nullptr},
      policy_{policy.open(context_, policy, options)},
      combiner_{policy.combine},
      pipeliners_{std::make_unique<Pool<Pipeliner>>()} {
  hash_seed_ = catalog_entry().hash_seed;
  clock_ = &root_.clock();
  heap_.start(*this);
}

Client::~Client() = default;

void Client::stop() noexcept {
  detached_operations().finish();
  sweeper_.stop();
  heap_.stop();
}

template <class Take>
[[gnu::always_inline]] inline bool Client::find(std::string_view key, Take take) {
  const Stopwatch stopwatch{*this, Operation::kGet};
  scheduler_.yield_if_due();
  const Key hashed = key_of(key);
  note_use(hashed, 0);
  context_.addresses.warm(hashed);
  std::optional<Pin> pin{heap_.reclaimer()};
  Probe probe{connection_, RecordCopy::Needed::kWhilePinned};
  if (find_committed(context_, hashed, Part::kWhole, probe, pin, OnConflict::kWaitOnce) !=
      Found::kPresent)
    return false;
  take(probe.record.view());
  return true;
}

bool Client::read(std::string_view key, std::string& value) {
  return find(key, [&value](RecordView record) { assign(value, record.value()); });
}

std::optional<bool> Client::try_read(std::string_view key, std::string& value) {
  scheduler_.yield_if_due();
  if (!cannot_stall()) return std::nullopt;
  const Stopwatch stopwatch{*this, Operation::kGet};
  const Pin pin{heap_.reclaimer()};
  const Key hashed = key_of(key);
  note_use(hashed, 0);
  Probe probe{connection_, RecordCopy::Needed::kWhilePinned};
  const Found found = find_without_waiting(context_, hashed, Part::kWhole, probe, pin);
  if (found == Found::kPresent) assign(value, probe.record.view().value());
  return found != Found::kLocked ? std::optional{found == Found::kPresent} : std::nullopt;
}

void Client::read_most(std::span<const std::string_view> keys,
                       std::span<std::optional<std::string>> values, KeySet& unanswered) {
  BatchLookup::give_way(context_);
  if (scheduler_.current().inherited.timed && !cannot_stall()) return;
  const Pool<BatchLookup>::Loan batch = batches_.take(context_);
  batch->clear();
  for (const std::string_view key : keys) batch->add(key, Part::kWhole);
  const Pin pin{heap_.reclaimer()};
  batch->run(pin, BatchLookup::Search::kLikeliestFirst, RecordCopy::Needed::kWhilePinned);
  KeySet left;
  auto value = values.begin();
  for (const Lookup& lookup : batch->lookups()) {
    if (batch->has_value(lookup)) [[likely]] {
      assign(*value ? **value : value->emplace(), RecordView{lookup.record}.value());
    } else if (lookup.state == Lookup::State::kAbsent) {
      value->reset();
    } else {
      left.set(static_cast<std::size_t>(value - values.begin()));
    }
    ++value;
  }
  for (const Lookup& lookup : evictor_ ? batch->lookups() : std::span<const Lookup>{})
    note_use(lookup.key, 0);
  unanswered = left;
  count_calls(Operation::kGet, keys.size() - left.count());
}

void Client::look(std::string_view key, FunctionRef<void(const ValueView&)> take) {
  check_key_size(key.size());
  if (!find(key, [take](RecordView record) { take(ValueView::of(record)); })) take({});
}

bool Client::perform(Write& write) {
  answer_inline(write);
  if (write.failure) [[unlikely]]
    std::rethrow_exception(write.failure);
  return write.result;
}

// A policy only saves verbs, so one try without it is safe.
bool Client::try_perform(Write& write) {
  scheduler_.yield_if_due();
  if (!cannot_stall()) return false;
  const Stopwatch stopwatch{*this, write.operation};
  // This may park and throw, so it cannot follow the commit: the caller would write again.
  note_use(write.key, record_size(write.key.text.size(), write.value.size()));
  note_expiry(write.expiry);
  if (!cannot_stall() || (!overwrite_in_place(write) && !attempt_once(write))) return false;
  note_expiry(write.expiry);
  return true;
}

bool Client::attempt_once(Write& write) {
  if (!cannot_stall()) return false;
  WriteBatch batch{context_, write, nullptr};
  if (Attempt{context_, batch, Attempt::Waits::kNever}.run() == Attempt::Outcome::kLost)
    return false;
  if (write.failure) std::rethrow_exception(write.failure);
  return true;
}

void Client::answer(Write& write) { answer_inline(write); }

[[gnu::always_inline]] inline void Client::answer_inline(Write& write) {
  const Stopwatch stopwatch{*this, write.operation};
  scheduler_.yield_if_due();
  note_use(write.key, record_size(write.key.text.size(), write.value.size()));
  note_expiry(write.expiry);
  if (!overwrite_in_place(write)) combine(write);
  note_expiry(write.expiry);  // A sweep that ran during the write has missed the record.
}

/// The first try of a blind write to a key that is not contended, where the region is mapped. A try
/// takes so little time there that combining and the policy would cost more than they could save.
[[gnu::always_inline]] inline bool Client::overwrite_in_place(Write& write) {
  if (context_.mapped_homes == nullptr || !context_.mapped_homes->are_worth_reading() ||
      !write.is_blind() || !policy_->starts_optimistically(write.key))
    return false;
  WriteStep step{context_, write.key};
  step.pin();
  if (step.find_at_once(Part::kKey) != Found::kPresent ||
      !step.draft({write.key, write.value, step.probe().word.is_plain(), write.expiry}))
    return false;
  write.answered = write.result = step.commit() == WriteStep::Result::kCommitted;
  counters_.cas_failures += step.failures();
  return write.answered;
}

void Client::combine(Write& write) {
  context_.addresses.warm(write.key);
  const Combiner::Participation participation{combiner_, scheduler_, write};
  for (Write** waiting = participation.waiting(); !write.answered; waiting = nullptr)
    lead(write, waiting);
}

/// Commits `write` together with the writes in `waiting`. Leaves `write` unanswered if it should be
/// retried without joiners.
[[gnu::always_inline]] inline void Client::lead(Write& write, Write** waiting) {
  WriteBatch batch{context_, write, waiting};
  try {
    Attempt attempt{context_, batch};
    policy_->write(attempt);
  } catch (const Error& error) {
    if (error.code() == Errc::kOutcomeUnknown) return batch.fail_applied(std::current_exception());
    // The record that did not fit may be a joiner's. That must not fail the leader's write, which
    // is retried alone.
    const bool no_room = error.code() == Errc::kFull || error.code() == Errc::kTimedOut;
    if (!no_room || !batch.has_joiners()) throw;
  }
}

std::unique_ptr<Locker> Client::open_locker(std::chrono::milliseconds timeout) {
  // `ClientRef` is the first base, so it keeps this client alive until `IntentLocker` has been
  // destroyed.
  struct OwningLocker final : ClientRef, IntentLocker {
    OwningLocker(Client& client, std::chrono::milliseconds longest)
        : ClientRef{&client},
          IntentLocker{{client.context_, *client.policy_, client.turn_gate_, client.commit_stamps_,
                        client.sweeper_, client.evictor_.get()},
                       longest} {}
  };
  return std::make_unique<OwningLocker>(*this, timeout);
}

Description Client::describe() const {
  return {.fabric = {},
          .index = std::string{catalog_entry().index->name},
          .sync = {},
          .simulated = connection_.traits().simulated,
          .integer_keys = catalog_entry().index->integer_keys,
          .ordered = catalog_entry().index->is_ordered,
          .evicts = catalog_entry().evicts,
          .keys = index().capacity(),
          .memory = connection_.membership().region_size};
}

Statistics Client::statistics() const {
  const rdma::Connection::Counters& fabric = connection_.counters();
  Statistics statistics = counters_;
  statistics.verbs = std::accumulate(fabric.verbs.begin(), fabric.verbs.end(), std::uint64_t{0});
  statistics.doorbells = fabric.doorbell_sizes.count();
  statistics.messages = connection_.messenger().sent();
  statistics.heap_bytes = heap_.granted_bytes();
  return statistics;
}

void Client::report(runtime::Metrics& metrics) const {
  constexpr std::array<const char*, kOperations> kNames{
      "get", "put", "update", "insert", "erase", "modify", "compare_and_set", "expire"};
  static const Histogram kNone;
  for (std::size_t kind = 0; kind < kOperations; ++kind) {
    const runtime::Metrics::Labels labels{{"operation", kNames[kind]}};
    metrics.counter({"pippin_store_operations_total", "Operations begun."}, operations_[kind],
                    labels);
    metrics.latencies({"pippin_store_operation_seconds", "The latency of one operation in 64."},
                      latencies_[kind] ? *latencies_[kind] : kNone, labels);
  }
  const runtime::Metrics::Name combined{"pippin_store_combined_writes_total",
                                        "Writes that another's commit answered."};
  metrics.counter(combined, counters_.combined_locally, {{"scope", "core"}});
  metrics.counter(combined, counters_.combined_globally, {{"scope", "global"}});
  metrics.counter({"pippin_store_absorbed_writes_total", "Blind writes dropped for a rival."},
                  counters_.absorbed);
  metrics.counter(
      {"pippin_store_cas_failures_total", "Commits, and tries at a lock, that lost a race."},
      counters_.cas_failures);
  metrics.counter({"pippin_store_queue_timeouts_total", "Waits in a queue that were given up."},
                  counters_.queue_timeouts);
  metrics.gauge({"pippin_store_heap_bytes", "Memory taken fresh from the node."},
                heap_.granted_bytes());
  metrics.gauge({"pippin_store_retired_bytes", "Old records that readers may still hold."},
                heap_.reclaimer().retired_bytes());
  metrics.gauge({"pippin_store_retired_limit_bytes", "At so many, writers wait."},
                heap_.reclaimer().retired_limit());
  const runtime::Metrics::Name removed{"pippin_store_removed_keys_total",
                                       "Keys that the store removed by itself."};
  metrics.counter(removed, counters_.expired, {{"cause", "expiry"}});
  metrics.counter(removed, counters_.evicted, {{"cause", "eviction"}});
  metrics.counter({"pippin_store_address_hits_total", "Look-ups that took one round trip."},
                  counters_.address_hits);
  metrics.counter({"pippin_store_index_growths_total", "Tables and nodes that were outgrown."},
                  counters_.growths);
  metrics.counter({"pippin_store_collections_total", "Collections of unused memory."},
                  counters_.collections);
  metrics.counter({"pippin_store_moved_bytes_total", "What collections have moved."},
                  counters_.bytes_moved);
  Backend::report(metrics);
  policy_->report(metrics);
}

}  // namespace pippin::kv
