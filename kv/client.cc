#include "kv/client.h"

#include <numeric>

#include "kv/txn/run.h"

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

Client::Client(rdma::Connection& connection, const Options& options, const PolicyChoice& policy)
    : connection_{connection},
      scheduler_{connection.scheduler()},
      root_{connection},
      listing_{Catalogue{connection, root_}.open(options)},
      heap_{connection, root_, options.reclaim_timeout},
      site_{connection,         heap_,        counters_,          listing_.index_words(),
            listing_.hash_seed, options.keys, options.cache_bytes},
      index_{listing_.index->open(site_)},
      finder_{site_, *index_},
      evictor_{listing_.evicts ? std::make_unique<Evictor>(site_, listing_, *index_, finder_)
                               : nullptr},
      workplace_{connection, heap_, *index_, finder_, counters_, listing_.number, policy.absorb},
      workshop_{scheduler_, counters_},
      policy_{policy.open(workplace_, policy, options)},
      combiner_{policy.combine},
      queue_timeout_{options.queue_timeout},
      sweeper_{site_, listing_, *index_, finder_} {
  const bool sweeps =
      connection.core().index() == 0 && rdma::read_word(connection, listing_.has_expiries()) != 0;
  heap_.start(*this);
  if (sweeps) sweeper_.rouse();
}

void Client::stop() noexcept {
  errands_.finish();
  sweeper_.stop();
  heap_.stop();
}

/// The only point at which an operation can be cancelled. Returns whether the caller has a
/// deadline, and so needs an errand.
[[gnu::always_inline]] inline bool Client::begin(std::string_view key) {
  scheduler_.check_may_park();
  check_key_size(key.size());
  return scheduler_.current().lineage.timed;
}

Expiry Client::expiry_of(Ttl ttl) {
  if (!ttl) return 0;
  if (*ttl > std::chrono::years{100}) {
    fail(Errc::kInvalidArgument,
         "a time to live is past the limit of 100 years; give none, for ever");
  }
  sweeper_.rouse();
  return calendar_ms(scheduler_) + static_cast<Expiry>(std::max<std::int64_t>(ttl->count(), 0));
}

template <class Take>
[[gnu::always_inline]] inline bool Client::read(std::string_view key, Take take) {
  const Stopwatch stopwatch{*this, Operation::kGet};
  scheduler_.yield_if_due();
  const Key hashed = key_of(key);
  note_use(hashed, 0);
  std::optional<Heap::Pin> pin{heap_};
  Probe probe{connection_};
  if (finder_.find(hashed, Part::kWhole, probe, pin) != Finder::Found::kPresent) return false;
  take(probe.record.view());
  return true;
}

bool Client::get(std::string_view key, std::string& value) {
  if (begin(key)) [[unlikely]]
    return errands_.run({key_of(key), Operation::kGet}, &value);
  return read(key, [&value](RecordView record) {
    const std::string_view found = record.value();
    if (value.size() != found.size()) value.resize(found.size());
    copy_text(found, value.data());
  });
}

void Client::look(std::string_view key, FunctionRef<void(const Holding&)> take) {
  check_key_size(key.size());
  if (!read(key, [take](RecordView record) { take(Holding::of(record)); })) take({});
}

std::optional<Item> Client::get_item(std::string_view key) {
  if (begin(key)) {
    const auto found = std::make_shared<std::optional<Item>>();
    errands_.run([this, found, copy = std::string{key}] { *found = get_item(copy); }, false);
    return std::move(*found);
  }
  std::optional<Item> item;
  read(key, [&](RecordView record) {
    item = {std::string{record.value()}, record.header().version()};
    if (record.expiry() == 0) return;
    item->ttl.emplace(record.expiry() - std::min(calendar_ms(scheduler_), record.expiry()));
  });
  return item;
}

bool Client::write(Operation operation, std::string_view key, std::string_view value, Ttl ttl,
                   std::uint64_t version) {
  check_value_size(value.size());
  const bool is_timed = begin(key);
  Write write{key_of(key), operation, value, nullptr, ttl ? expiry_of(ttl) : 0, version};
  if (is_timed) [[unlikely]]
    return errands_.run(write, nullptr);
  return perform_here(write);
}

bool Client::modify(std::string_view key, Store::Edit edit) {
  const bool is_timed = begin(key);
  Write write{key_of(key), Operation::kModify, {}, &edit};
  if (is_timed) [[unlikely]]
    return errands_.run(write, nullptr);
  return perform_here(write);
}

bool Client::perform(Write& write) { return perform_here(write); }

[[gnu::always_inline]] inline bool Client::perform_here(Write& write) {
  const Stopwatch stopwatch{*this, write.operation};
  scheduler_.yield_if_due();
  note_use(write.key, record_size(write.key.text.size(), write.value.size()));
  {
    const Combiner::Visit visit{combiner_, scheduler_, write};
    for (Write** waiting = visit.waiting(); !write.answered; waiting = nullptr)
      lead(write, waiting);
  }
  note_expiry(write.expiry);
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

void Client::transact(const Keys& keys, FunctionRef<void(Transaction&)> fn) {
  begin({});
  TransactionRun::repeat(*this, keys, fn);
  ++counters_.transactions;
}

Client::PageLoan Client::take_page() {
  return pages_.take(site_, *index_, listing_.index->is_ordered, finder_);
}

template <class Work>
void Client::work_on(PageLoan& page, Work work) {
  if (!begin({})) return work(*page);
  const auto shared = std::make_shared<PageLoan>(std::move(page));
  errands_.run([shared, work] { work(**shared); }, false);
  page = std::move(*shared);
}

Client::PageLoan Client::read_page(const Position& position, std::size_t wanted) {
  PageLoan page = take_page();
  page->position() = position;
  work_on(page, [wanted](Page& own) { own.read(wanted); });
  return page;
}

std::size_t Client::scan(const Range& range, Store::Visit visit) {
  if (!listing_.index->is_ordered) {
    fail(Errc::kInvalidArgument,
         "the {} index keeps no order to scan by; create the store with the tree index, or use a "
         "cursor",
         listing_.index->name);
  }
  PageLoan page = take_page();
  page->start(range);
  std::size_t visited = 0;
  std::string spare;
  while (visited < range.limit && !page->position().is_over) {
    work_on(page, [wanted = range.limit - visited](Page& own) { own.read(wanted); });
    for (const auto& [key, value, outline] : page->entries()) {
      if (!value && !get(key, spare)) continue;
      ++visited;
      if (!visit(key, value.value_or(spare)) || visited == range.limit) return visited;
    }
  }
  return visited;
}

std::uint64_t Client::count_keys() {
  PageLoan page = take_page();
  page->start({});
  const auto count = std::make_shared<std::uint64_t>();
  while (!page->position().is_over) work_on(page, [count](Page& own) { *count += own.count(); });
  return *count;
}

void Client::compact() {
  const auto work = [this] { Collector{connection_, heap_, counters_}.compact(); };
  begin({}) ? errands_.run(work, false) : work();
}

void Client::make_room(std::size_t bytes) {
  const auto work = [this, bytes] {
    Reservation{heap_}.allocate(SizeClass::holding(std::min(bytes, kMaxValueSize)));
  };
  begin({}) ? errands_.run(work, false) : work();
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
  metrics.gauge({"pippin_store_heap_bytes", "Memory taken fresh from the node."},
                heap_.granted_bytes());
  metrics.gauge({"pippin_store_retired_bytes", "Old records that readers may still hold."},
                heap_.retired_bytes());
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
  metrics.counter({"pippin_store_transactions_total", "Transactions that took effect."},
                  counters_.transactions);
  metrics.counter(
      {"pippin_store_transaction_retries_total", "Runs of a transaction that did not count."},
      counters_.transaction_retries);
  policy_->report(metrics);
}

}  // namespace pippin::kv
