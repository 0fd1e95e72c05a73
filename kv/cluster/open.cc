#include "kv/cluster/open.h"

#include "base/text.h"
#include "kv/cluster/router.h"

namespace pippin::kv::cluster {
namespace {

void find_or_add_store(Map& map, const Options& options) {
  constexpr std::uint64_t kUsualArraySize = 10'000'000;
  if (map.store(options.name) != nullptr || !options.create) {
    const StoreEntry& store = map.store_called(options.name);
    return check_store_suits(options, store.index, store.evicts);
  }
  if (map.stores.size() == kMaxStores)
    fail(Errc::kFull, "the cluster has its limit of {} stores; use fewer", kMaxStores);
  const IndexKind& index = IndexKind::named(trim(options.index).empty() ? "hash" : options.index);
  const std::uint64_t keys = options.keys != 0 ? options.keys : kUsualArraySize;
  map.stores.push_back(
      {options.name, std::string{index.name}, options.evict, index.integer_keys ? keys : 0});
}

}  // namespace

std::function<void(rdma::Seats::Seat&)> prepare_seats(const rdma::Url& url,
                                                      const Options& options) {
  rdma::check_options(options.fabric);
  const Locator locator = Locator::parse(url.to_string());
  const auto feed =
      std::make_shared<Feed>(edit_map(*Agreement::open(locator, options.fabric), locator,
                                      [&](Map& map) { find_or_add_store(map, options); }));
  return [feed, locator, &options](rdma::Seats::Seat& seat) {
    runtime::Core& core = runtime::Core::here();
    auto& router =
        core.start<Router>(core, feed, options,
                           core.index() == 0 ? Agreement::open(locator, options.fabric) : nullptr);
    seat.service = &router;
    router.await_first_tries();
  };
}

}  // namespace pippin::kv::cluster
