#include <unordered_map>

#include <pippin/kv/store.h>

#include "kv/node/node_connection.h"
#include "kv/store/open.h"
#include "kv/store/transaction_attempt.h"
#include "sched/parallel_for.h"

namespace pippin::kv {

using namespace std::chrono_literals;

struct Store::State {
  runtime::PerCore<Backend> backends;
  Description description{};
};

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
  const std::shared_ptr<State> state{new State{{"a store", backend_starter(place, options)}}};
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
  std::int64_t sum = 0;
  modify(key, [&](std::optional<std::string_view> old, std::string& next) {
    const std::optional<std::int64_t> number = parse_integer<std::int64_t>(old.value_or("0"));
    if (!number) {
      fail(Errc::kInvalidArgument,
           "cannot add to the key {}: its value {} is no decimal number of 64 bits", quote(key),
           quote(*old));
    }
    if (__builtin_add_overflow(*number, amount, &sum)) {
      fail(Errc::kInvalidArgument,
           "cannot add {} to the {} of the key {}: the sum needs more than 64 bits", amount,
           *number, quote(key));
    }
    fmt::format_to(std::back_inserter(next), "{}", sum);
    return true;
  });
  return sum;
}

std::vector<std::optional<std::string>> Store::multi_get(const Keys& keys) const {
  sched::Scheduler& scheduler = backend_of(*this).scheduler();
  scheduler.check_may_park();
  std::vector<std::optional<std::string>> values(keys.views().size());
  parallel_for(scheduler, scheduler.current().inherited, values.size(),
               [&](std::size_t i) { values[i] = get(keys.views()[i]); });
  return values;
}

void Store::multi_put(const Pairs& pairs, Ttl ttl) const {
  sched::Scheduler& scheduler = backend_of(*this).scheduler();
  scheduler.check_may_park();
  std::unordered_map<std::string_view, std::size_t> last(pairs.size());
  for (std::size_t i = 0; i < pairs.size(); ++i) {
    check_key_size(pairs[i].first.size());
    check_value_size(pairs[i].second.size());
    last[pairs[i].first] = i;
  }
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
