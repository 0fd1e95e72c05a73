#include <unordered_map>

#include <pippin/kv/store.h>

#include "kv/clients.h"
#include "kv/cluster/open.h"
#include "kv/redialer.h"
#include "kv/together.h"

namespace pippin::kv {

using namespace std::chrono_literals;

namespace {

std::function<void(rdma::Seats::Seat&)> prepare_seats(const rdma::Url& url,
                                                      const Options& options) {
  if (url.scheme == etcd::kScheme) return cluster::prepare_seats(url, options);
  return [&, fabric = rdma::open_fabric(url, options.fabric, options.memory)](auto& seat) {
    if (url.place.empty() || url.scheme == "sim") return seat_client(seat, fabric, options);
    runtime::Core& core = runtime::Core::here();
    auto& share = core.start<Redialer>(core, url.to_string(), options);
    seat.service = &share;
    share.connect(fabric);
  };
}

}  // namespace

rdma::Url parse_store_url(std::string_view text) {
  const rdma::Url url = rdma::Url::split(text);
  return url.scheme == etcd::kScheme ? url : rdma::Url::parse(text);
}

class Store::Handle : public Shares {
 public:
  using Shares::Shares;

  Description description;
};

Store::Store(std::shared_ptr<Handle> handle) : handle_{std::move(handle)} {}

Share& Share::of(const Store& store) { return store.handle_->here(); }

Store Store::open(std::string_view url, const Options& options) {
  for (const std::chrono::milliseconds timeout : {options.queue_timeout, options.reclaim_timeout}) {
    if (timeout > 0ms && timeout <= 24h) continue;
    fail(Errc::kInvalidArgument, "a time-out of {} ms is out of range; give 1 ms to 24 hours",
         timeout.count());
  }
  runtime::Core::here().scheduler().check_may_park();
  const rdma::Url place = parse_store_url(url);
  if (!trim(options.index).empty()) IndexKind::named(options.index);
  check_store_name(options.name);
  if (options.cache_bytes > kGiB) {
    fail(Errc::kInvalidArgument, "Options::cache_bytes is {}, and past the limit of 1 GiB",
         options.cache_bytes);
  }
  const PolicyChoice policy = PolicyChoice::parse(options.sync);
  auto handle = std::make_shared<Handle>(prepare_seats(place, options));
  handle->description = handle->here().describe();
  handle->description.fabric = place.scheme;
  handle->description.sync = policy.name;
  return Store{std::move(handle)};
}

std::uint64_t Store::memory_for(std::uint64_t keys, std::size_t key_size, std::size_t value_size,
                                unsigned cores) {
  check_value_size(value_size);
  constexpr std::uint64_t kMostKeys = std::uint64_t{1} << 36;
  if (keys > kMostKeys) {
    fail(Errc::kInvalidArgument, "a store cannot hold {} keys; the limit is {}", keys, kMostKeys);
  }
  const std::uint64_t index = keys * 40;  // A tree's, or twice that of a hash index.
  const std::uint64_t records =
      keys * SizeClass::holding(record_size(std::min(key_size, kMaxKeySize), value_size)).bytes();
  // Beside what is live: old records that await their epoch, free lists, and blocks half used.
  constexpr std::uint64_t kPerCore = 32 * Heap::kLargestGrant;
  return round_up(index + records + records / 4 + (cores + 1) * kPerCore, kMiB);
}

std::optional<std::string> Store::get(std::string_view key) const {
  std::optional<std::string> value{std::in_place};
  if (!get(key, *value)) value.reset();
  return value;
}

bool Store::get(std::string_view key, std::string& value) const {
  return handle_->here().get(key, value);
}

std::optional<Item> Store::get_item(std::string_view key) const {
  return handle_->here().get_item(key);
}

void Store::put(std::string_view key, std::string_view value, Ttl ttl) const {
  handle_->here().write(Operation::kPut, key, value, ttl);
}

bool Store::update(std::string_view key, std::string_view value, Ttl ttl) const {
  return handle_->here().write(Operation::kUpdate, key, value, ttl);
}

bool Store::insert(std::string_view key, std::string_view value, Ttl ttl) const {
  return handle_->here().write(Operation::kInsert, key, value, ttl);
}

bool Store::compare_and_set(std::string_view key, std::uint64_t version, std::string_view value,
                            Ttl ttl) const {
  return handle_->here().write(Operation::kCompareAndSet, key, value, ttl, version);
}

bool Store::expire(std::string_view key, Ttl ttl) const {
  return handle_->here().write(Operation::kExpire, key, {}, ttl);
}

bool Store::erase(std::string_view key) const {
  return handle_->here().write(Operation::kErase, key, {});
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
  sched::Scheduler& scheduler = handle_->here().scheduler();
  scheduler.check_may_park();
  std::vector<std::optional<std::string>> values(keys.views().size());
  do_together(scheduler, scheduler.current().lineage, values.size(),
              [&](std::size_t i) { values[i] = get(keys.views()[i]); });
  return values;
}

void Store::multi_put(const Pairs& pairs, Ttl ttl) const {
  sched::Scheduler& scheduler = handle_->here().scheduler();
  scheduler.check_may_park();
  std::unordered_map<std::string_view, std::size_t> last(pairs.size());
  for (std::size_t i = 0; i < pairs.size(); ++i) {
    check_key_size(pairs[i].first.size());
    check_value_size(pairs[i].second.size());
    last[pairs[i].first] = i;
  }
  do_together(scheduler, scheduler.current().lineage, pairs.size(), [&](std::size_t i) {
    if (last[pairs[i].first] == i) put(pairs[i].first, pairs[i].second, ttl);
  });
}

void Store::run_transaction(const Keys& keys, FunctionRef<void(Transaction&)> fn) const {
  handle_->here().transact(keys, fn);
}

std::size_t Store::scan(const Range& range, Visit visit) const {
  return handle_->here().scan(range, visit);
}

std::uint64_t Store::size() const { return handle_->here().count_keys(); }

void Store::compact() const { handle_->here().compact(); }

bool Store::modify(std::string_view key, Edit edit) const {
  return handle_->here().modify(key, edit);
}

const Description& Store::description() const noexcept { return handle_->description; }

Statistics Store::statistics() const { return handle_->statistics(); }

}  // namespace pippin::kv
