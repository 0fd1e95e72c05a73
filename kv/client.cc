#include "kv/client.h"

#include <numeric>

namespace pippin::kv {

/// Counts an operation, and times a sample: reading the clock twice costs a quarter of a `get`.
class Client::Stopwatch {
 public:
  Stopwatch(Client& client, Operation operation) : client_{client} {
    constexpr std::uint64_t kSampleEvery = 64;
    const auto kind = static_cast<std::size_t>(operation);
    if (client.operations_[kind]++ % kSampleEvery != 0) [[likely]]
      return;
    histogram_ = &client.latencies_[kind];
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

Client::Client(rdma::Connection& connection, const Options& options, const IndexKind& index,
               const PolicyChoice& policy)
    : connection_{connection},
      scheduler_{connection.scheduler()},
      root_{connection},
      heap_{connection, root_, options.reclaim_timeout},
      index_{index.open(connection, heap_, options.keys)},
      workplace_{connection, heap_, *index_, counters_, policy.absorb},
      workshop_{scheduler_, counters_},
      policy_{policy.open(workplace_, policy, options)},
      combiner_{policy.combine} {
  heap_.start();
}

void Client::stop() noexcept {
  errands_.finish();
  heap_.stop();
}

/// The only point at which an operation can be cancelled. Returns whether the caller has a
/// deadline, and so needs an errand.
[[gnu::always_inline]] inline bool Client::begin(std::string_view key) {
  scheduler_.check_may_park();
  if (key.size() > kMaxKeySize) [[unlikely]] {
    fail(Errc::kInvalidArgument,
         "a key of {} bytes is past the limit of {} (kv::kMaxKeySize); use a hash of it",
         key.size(), kMaxKeySize);
  }
  return scheduler_.current().lineage.timed;
}

bool Client::get(std::string_view key, std::string& value) {
  if (begin(key)) [[unlikely]]
    return errands_.run(Operation::kGet, key, {}, nullptr, &value);
  const Stopwatch stopwatch{*this, Operation::kGet};
  scheduler_.yield_if_due();

  const Heap::Pin pin{heap_};
  Probe probe{connection_};
  if (!index_->find({key, root_.hash_seed()}, Part::kWhole, probe)) return false;
  const std::string_view found = probe.record.value();
  if (value.size() != found.size()) value.resize(found.size());
  copy_text(found, value.data());
  return true;
}

bool Client::write(Operation operation, std::string_view key, std::string_view value) {
  check_value_size(value.size());
  if (begin(key)) [[unlikely]]
    return errands_.run(operation, key, value, nullptr, nullptr);
  Write write{{key, root_.hash_seed()}, operation, value};
  return perform(write);
}

bool Client::modify(std::string_view key, Store::Edit edit) {
  if (begin(key)) [[unlikely]]
    return errands_.run(Operation::kModify, key, {}, &edit, nullptr);
  Write write{{key, root_.hash_seed()}, Operation::kModify, {}, &edit};
  return perform(write);
}

[[gnu::always_inline]] inline bool Client::perform(Write& write) {
  const Stopwatch stopwatch{*this, write.operation};
  scheduler_.yield_if_due();
  {
    const Combiner::Visit visit{combiner_, scheduler_, write};
    for (Write** waiting = visit.waiting(); !write.answered; waiting = nullptr)
      lead(write, waiting);
  }
  if (write.failure) [[unlikely]]
    std::rethrow_exception(write.failure);
  return write.result;
}

/// Leaves `write` unanswered if it should try again alone.
[[gnu::always_inline]] inline void Client::lead(Write& write, Write** waiting) {
  WriteBatch batch{workshop_, write, waiting};
  try {
    Attempt attempt{workplace_, batch};
    policy_->write(attempt);
  } catch (const Error& error) {
    if (error.code() == Errc::kOutcomeUnknown) return batch.fail_applied(std::current_exception());
    // It may be a follower's record that has no room.
    const bool no_room = error.code() == Errc::kFull || error.code() == Errc::kTimedOut;
    if (!no_room || !batch.has_followers()) throw;
  }
}

Statistics Client::statistics() const {
  const rdma::Connection::Counters& fabric = connection_.counters();
  Statistics statistics = counters_;
  statistics.verbs = std::accumulate(fabric.verbs.begin(), fabric.verbs.end(), std::uint64_t{0});
  statistics.doorbells = fabric.doorbell_sizes.count();
  statistics.messages = connection_.messenger().sent();
  statistics.heap_bytes = heap_.block_bytes();
  return statistics;
}

void Client::report(runtime::Metrics& metrics) const {
  constexpr std::array<const char*, kOperations> kNames{"get",    "put",   "update",
                                                        "insert", "erase", "modify"};
  for (std::size_t kind = 0; kind < kOperations; ++kind) {
    const runtime::Metrics::Labels labels{{"operation", kNames[kind]}};
    metrics.counter({"pippin_store_operations_total", "Operations begun."}, operations_[kind],
                    labels);
    metrics.latencies({"pippin_store_operation_seconds", "The latency of one operation in 64."},
                      latencies_[kind], labels);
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
  metrics.counter({"pippin_store_lock_timeouts_total", "Waits in a queue that were given up."},
                  counters_.queue_timeouts);
  metrics.gauge({"pippin_store_heap_bytes", "Memory taken from the node for records."},
                heap_.block_bytes());
  metrics.gauge({"pippin_store_retired_bytes", "Old records that readers may still hold."},
                heap_.retired_bytes());
  policy_->report(metrics);
}

}  // namespace pippin::kv
