#include <pippin/kv/store.h>

#include "kv/clients.h"
#include "kv/index/hash_index.h"

namespace pippin::kv {

using namespace std::chrono_literals;

class Store::Handle : public Clients {
 public:
  using Clients::Clients;

  Description description;
};

Store::Store(std::shared_ptr<Handle> handle) : handle_{std::move(handle)} {}

Store Store::open(std::string_view url, const Options& options) {
  for (const std::chrono::milliseconds timeout : {options.queue_timeout, options.reclaim_timeout}) {
    if (timeout > 0ms && timeout <= 24h) continue;
    fail(Errc::kInvalidArgument, "a time-out of {} ms is out of range; give 1 ms to 24 hours",
         timeout.count());
  }
  runtime::Core::here().scheduler().check_may_park();
  const rdma::Url place = rdma::Url::parse(url);
  const IndexKind& index = IndexKind::named(options.index);
  const PolicyChoice policy = PolicyChoice::parse(options.sync);
  auto handle =
      std::make_shared<Handle>(rdma::open_fabric(place, options.fabric, options.memory), options);

  const rdma::Connection& connection = handle->here().connection();
  handle->description = {.fabric = place.scheme,
                         .index = std::string{index.name},
                         .sync = policy.name,
                         .simulated = connection.traits().simulated,
                         .native_masked_cas = connection.traits().native_masked_swap,
                         .integer_keys = index.integer_keys,
                         .keys = handle->here().index().capacity(),
                         .memory = connection.membership().region_size};
  return Store{std::move(handle)};
}

std::uint64_t Store::memory_for(std::uint64_t keys, std::size_t key_size, std::size_t value_size,
                                unsigned cores) {
  check_value_size(value_size);
  const std::uint64_t index = hash_index_size(keys);
  const std::uint64_t records =
      keys * SizeClass::holding(record_size(std::min(key_size, kMaxKeySize), value_size)).bytes();
  // Beside what is live: old records that await their epoch, free lists, and blocks half used.
  constexpr std::uint64_t kPerCore = 32 * Heap::kLargestBlock;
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

void Store::put(std::string_view key, std::string_view value) const {
  handle_->here().write(Operation::kPut, key, value);
}

bool Store::update(std::string_view key, std::string_view value) const {
  return handle_->here().write(Operation::kUpdate, key, value);
}

bool Store::insert(std::string_view key, std::string_view value) const {
  return handle_->here().write(Operation::kInsert, key, value);
}

bool Store::erase(std::string_view key) const {
  return handle_->here().write(Operation::kErase, key, {});
}

bool Store::modify(std::string_view key, Edit edit) const {
  return handle_->here().modify(key, edit);
}

const Description& Store::description() const noexcept { return handle_->description; }

Statistics Store::statistics() const { return handle_->statistics(); }

}  // namespace pippin::kv
