#include "kv/node/client.h"

#include <numeric>

#include "kv/node/prefetcher.h"
#include "kv/txn/intent_locker.h"

namespace pippin::kv {

/// Counts an operation, and measures the latency of one in 64. Timing them all would be too slow:
/// reading the clock twice costs a quarter of a `get`.
class Client::Stopwatch {
 public:
  Stopwatch(Client& client, Operation operation) : client_{client} {
    constexpr std::uint64_t kSampleEvery = 64;
    const auto kind = static_cast<std::size_t>(operation);
    if (client.operations_[kind]++ % kSampleEvery != 0) [[likely]]
      return;
    if (!client.latencies_[kind]) client.latencies_[kind] = std::make_unique<Histogram>();
    histogram_ = client.latencies_[kind].get();
    started_ = client.scheduler_.now();
  }
  Stopwatch(const Stopwatch&) = delete;
  Stopwatch& operator=(const Stopwatch&) = delete;

  ~Stopwatch() {
    if (histogram_ == nullptr) [[likely]]
      return;
    histogram_->record(static_cast<std::uint64_t>((client_.scheduler_.now() - started_).count()));
  }

 private:
  Client& client_;
  Histogram* histogram_ = nullptr;
  Time started_;
};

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
                .index_cache_bytes = options.cache_bytes,
                .address_cache_bytes = options.cache_bytes / 4,
                .absorbs = policy.absorb,
                .replicas = binding.replicas}},
      evictor_{catalog_entry().evicts ? std::make_unique<Evictor>(context_) : nullptr},
      policy_{policy.open(context_, policy, options)},
      combiner_{policy.combine},
      prefetchers_{std::make_unique<Pool<Prefetcher>>()} {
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
  std::optional<Pin> pin{heap_.reclaimer()};
  Probe probe{connection_};
  if (find_committed(context_, hashed, Part::kWhole, probe, pin) != Found::kPresent) return false;
  take(probe.record.view());
  return true;
}

bool Client::read(std::string_view key, std::string& value) {
  return find(key, [&value](RecordView record) {
    const std::string_view found = record.value();
    if (value.size() != found.size()) value.resize(found.size());
    copy_text(found, value.data());
  });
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

void Client::answer(Write& write) { answer_inline(write); }

[[gnu::always_inline]] inline void Client::answer_inline(Write& write) {
  const Stopwatch stopwatch{*this, write.operation};
  scheduler_.yield_if_due();
  note_use(write.key, record_size(write.key.text.size(), write.value.size()));
  note_expiry(write.expiry);
  {
    const Combiner::Participation participation{combiner_, scheduler_, write};
    for (Write** waiting = participation.waiting(); !write.answered; waiting = nullptr)
      lead(write, waiting);
  }
  note_expiry(write.expiry);  // A sweep that ran during the write has missed the record.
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
          IntentLocker{client.context_, *client.policy_, client.sweeper_, client.evictor_.get(),
                       longest} {}
  };
  return std::make_unique<OwningLocker>(*this, timeout);
}

Description Client::describe() const {
  return {.fabric = {},
          .index = std::string{catalog_entry().index->name},
          .sync = {},
          .simulated = connection_.traits().simulated,
          .native_masked_cas = connection_.traits().native_masked_swap,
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
