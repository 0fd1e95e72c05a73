#include <unordered_map>

#include <pippin/kv/store.h>

#include "base/fork_guard.h"
#include "kv/node/node_connection.h"
#include "kv/store/open.h"
#include "kv/store/session.h"
#include "kv/store/transaction_attempt.h"
#include "runtime/machine.h"
#include "runtime/simulation.h"
#include "sched/parallel_for.h"

namespace pippin::kv {

using namespace std::chrono_literals;

namespace {

constexpr std::size_t kSmallestDefaultCache = 8 * kMiB;

}  // namespace

struct Store::State {
  runtime::PerCore<Backend> backends;
  Description description{};
};

std::size_t default_cache_bytes() {
  return once([] {
    const std::uint64_t share = runtime::memory_limit().bytes / 64 / runtime::allowed_cpus().size();
    return std::clamp<std::size_t>(share, kSmallestDefaultCache, kGiB);
  });
}

Store::Store(std::shared_ptr<State> state) : state_{std::move(state)} {}

Backend& backend_of(const Store& store) { return store.state_->backends.here(); }

Store Store::open(std::string_view url, const Options& options) {
  for (const std::chrono::milliseconds timeout : {options.queue_timeout, options.reclaim_timeout}) {
    if (timeout > 0ms && timeout <= 24h) continue;
    fail(Errc::kInvalidArgument, "a time-out of {} ms is out of range; give 1 ms to 24 hours",
         timeout.count());
  }
  runtime::Core::here().scheduler().check_may_park();
  const Url place = parse_store_url(url);
  if (!trim(options.index).empty()) IndexKind::named(options.index);
  check_store_name(options.name);
  if (options.cache_bytes > kGiB) {
    fail(Errc::kInvalidArgument, "Options::cache_bytes is {}, and past the limit of 1 GiB",
         options.cache_bytes);
  }
  const PolicyChoice policy = PolicyChoice::parse(options.sync);
  // A simulation must not depend on the machine that runs it.
  Options own = options;
  if (runtime::Simulation::of_thread() != nullptr && own.cache_bytes == default_cache_bytes())
    own.cache_bytes = kSmallestDefaultCache;
  const std::shared_ptr<State> state{new State{{"a store", backend_starter(place, own)}}};
  state->description = state->backends.here().describe();
  state->description.fabric = place.scheme;
  state->description.sync = policy.name;
  return Store{state};
}

std::uint64_t Store::memory_for(std::uint64_t keys, std::size_t key_size, std::size_t value_size,
                                unsigned cores) {
  check_value_size(value_size);
  constexpr std::uint64_t kMostKeys = std::uint64_t{1} << 36;
  if (keys > kMostKeys) {
    fail(Errc::kInvalidArgument, "a store cannot hold {} keys; the limit is {}", keys, kMostKeys);
  }
  // What a tree needs, which is twice what a hash index needs.
  const std::uint64_t index = keys * 40;
  const std::uint64_t records =
      keys * SizeClass::at_least(record_size(std::min(key_size, kMaxKeySize), value_size)).bytes();
  // Besides the live data, allow for old records that await reclamation, for free lists, and for
  // partly used blocks.
  constexpr std::uint64_t kPerCore = 32 * Heap::kLargestGrant;
  return round_up(index + records + records / 4 + (cores + 1) * kPerCore, kMiB);
}

std::optional<std::string> Store::get(std::string_view key) const {
  std::optional<std::string> value{std::in_place};
  if (!get(key, *value)) value.reset();
  return value;
}

bool Store::get(std::string_view key, std::string& value) const {
  return backend_of(*this).get(key, value);
}

std::optional<Item> Store::get_item(std::string_view key) const {
  return backend_of(*this).get_item(key);
}

void Store::put(std::string_view key, std::string_view value, Ttl ttl) const {
  backend_of(*this).write(Operation::kPut, key, value, ttl);
}

bool Store::update(std::string_view key, std::string_view value, Ttl ttl) const {
  return backend_of(*this).write(Operation::kUpdate, key, value, ttl);
}

bool Store::insert(std::string_view key, std::string_view value, Ttl ttl) const {
  return backend_of(*this).write(Operation::kInsert, key, value, ttl);
}

bool Store::compare_and_set(std::string_view key, std::uint64_t version, std::string_view value,
                            Ttl ttl) const {
  return backend_of(*this).write(Operation::kCompareAndSet, key, value, ttl, version);
}

bool Store::expire(std::string_view key, Ttl ttl) const {
  return backend_of(*this).write(Operation::kExpire, key, {}, ttl);
}

bool Store::erase(std::string_view key) const {
  return backend_of(*this).write(Operation::kErase, key, {});
}

std::int64_t Store::add(std::string_view key, std::int64_t amount) const {
  return backend_of(*this).add(key, amount);
}

std::vector<std::optional<std::string>> Store::multi_get(const Keys& keys) const {
  std::vector<std::optional<std::string>> values;
  multi_get(keys, values);
  return values;
}

void Store::get_all(std::span<const std::string_view> keys,
                    std::span<std::optional<std::string>> values) const {
  Backend& backend = backend_of(*this);
  backend.scheduler().check_may_park();
  for (std::size_t first = 0; first < keys.size(); first += kBatchSize) {
    const std::size_t count = std::min(kBatchSize, keys.size() - first);
    backend.get_batch(keys.subspan(first, count), values.subspan(first, count));
  }
}

void Store::multi_put(const Pairs& pairs, Ttl ttl) const {
  Backend& backend = backend_of(*this);
  sched::Scheduler& scheduler = backend.scheduler();
  const bool is_timed = backend.admit_call({});
  for (const auto& [key, value] : pairs) {
    check_key_size(key.size());
    check_value_size(value.size());
  }
  if (!is_timed && StoreSession::has_cheap_order(backend))
    return StoreSession{backend}.set_in_order(pairs, backend.expiry_of(ttl));

  std::unordered_map<std::string_view, std::size_t> last(pairs.size());
  for (std::size_t i = 0; i < pairs.size(); ++i) last[pairs[i].first] = i;
  parallel_for(scheduler, scheduler.current().inherited, pairs.size(), [&](std::size_t i) {
    if (last[pairs[i].first] == i) put(pairs[i].first, pairs[i].second, ttl);
  });
}

void Store::run_transaction(const Keys& keys, FunctionRef<void(Transaction&)> fn) const {
  TransactionAttempt::repeat(backend_of(*this), keys, fn);
}

std::size_t Store::scan(const Range& range, Visit visit) const {
  return backend_of(*this).scan(range, visit);
}

std::uint64_t Store::size() const { return backend_of(*this).count_keys(); }

void Store::compact() const { backend_of(*this).compact(); }

bool Store::modify(std::string_view key, Edit edit) const {
  return backend_of(*this).modify(key, edit);
}

const Description& Store::description() const noexcept { return state_->description; }

Statistics Store::statistics() const { return total_statistics(state_->backends); }

}  // namespace pippin::kv
