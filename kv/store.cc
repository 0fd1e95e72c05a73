#include <pippin/kv/store.h>

#include "kv/client.h"
#include "kv/index/hash_index.h"
#include "runtime/runtime.h"

namespace pippin::kv {

using runtime::Core;
using namespace std::chrono_literals;

/// Starts a client on every core, and stops them when the last copy of the `Store` goes. If that
/// happens outside the runtime, they stop with the runtime.
class Store::Handle {
 public:
  explicit Handle(runtime::Runtime& runtime)
      : runtime_id_{runtime.id()}, seats_(runtime.core_count()) {}
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;

  ~Handle() {
    Core* const core = Core::of_thread();
    if (!is_ours(core)) return;
    core->runtime().call_all(sched::Role::kService, [this] {
      Core& here = Core::here();
      const Seat& seat = seats_[here.index()];
      if (seat.client != nullptr) here.stop(*seat.client);
      if (seat.connection != nullptr) here.stop(*seat.connection);
    });
  }

  void open(std::string_view url_text, const Options& options) {
    const rdma::Url url = rdma::Url::parse(url_text);
    const IndexKind& index = IndexKind::named(options.index);
    const PolicyChoice policy = PolicyChoice::parse(options.sync);
    const std::shared_ptr<rdma::Fabric> fabric =
        rdma::open_fabric(url, options.fabric, options.memory);
    on_each_core([&] {
      Core& here = Core::here();
      Seat& seat = seats_[here.index()];
      seat.connection = &here.start<rdma::Connection>(here, fabric, options.fabric);
      seat.client = &here.start<Client>(*seat.connection, options, index, policy);
    });

    const rdma::Connection& connection = client().connection();
    description_ = {.fabric = url.scheme,
                    .index = std::string{index.name},
                    .sync = policy.name,
                    .simulated = connection.traits().simulated,
                    .native_masked_cas = connection.traits().native_masked_swap,
                    .keys = client().index().capacity(),
                    .memory = connection.membership().region_size};
  }

  Client& client() const {
    const Core* const core = Core::of_thread();
    if (!is_ours(core)) [[unlikely]] {
      fail(Errc::kMisuse, "a store can be used only on a fiber of the runtime that opened it");
    }
    return *seats_[core->index()].client;
  }

  const Description& description() const { return description_; }

 private:
  struct Seat {
    rdma::Connection* connection = nullptr;
    Client* client = nullptr;
  };

  bool is_ours(const Core* core) const {
    return core != nullptr && core->runtime().id() == runtime_id_;
  }

  std::uint64_t runtime_id_;
  std::vector<Seat> seats_;
  Description description_;
};

Store::Store(std::shared_ptr<Handle> handle) : handle_{std::move(handle)} {}

Store Store::open(std::string_view url, const Options& options) {
  for (const std::chrono::milliseconds timeout : {options.queue_timeout, options.reclaim_timeout}) {
    if (timeout > 0ms && timeout <= 24h) continue;
    fail(Errc::kInvalidArgument, "a time-out of {} ms is out of range; give 1 ms to 24 hours",
         timeout.count());
  }
  Core::here().scheduler().check_may_park();
  auto handle = std::make_shared<Handle>(Core::here().runtime());
  handle->open(url, options);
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
  return handle_->client().get(key, value);
}

void Store::put(std::string_view key, std::string_view value) const {
  handle_->client().write(Operation::kPut, key, value);
}

bool Store::update(std::string_view key, std::string_view value) const {
  return handle_->client().write(Operation::kUpdate, key, value);
}

bool Store::insert(std::string_view key, std::string_view value) const {
  return handle_->client().write(Operation::kInsert, key, value);
}

bool Store::erase(std::string_view key) const {
  return handle_->client().write(Operation::kErase, key, {});
}

bool Store::modify(std::string_view key, Edit edit) const {
  return handle_->client().modify(key, edit);
}

const Description& Store::description() const noexcept { return handle_->description(); }

Statistics Store::statistics() const {
  std::vector<Statistics> of_core(core_count());
  on_each_core([&] { of_core[this_core()] = handle_->client().statistics(); });
  Statistics sum;
  for (const Statistics& each : of_core) {
    for (const auto field :
         {&Statistics::verbs, &Statistics::doorbells, &Statistics::messages,
          &Statistics::cas_failures, &Statistics::combined_locally, &Statistics::combined_globally,
          &Statistics::absorbed, &Statistics::queued, &Statistics::queue_timeouts,
          &Statistics::heap_bytes}) {
      sum.*field += each.*field;
    }
  }
  return sum;
}

}  // namespace pippin::kv
