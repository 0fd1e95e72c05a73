#include "kv/store/open.h"

#include "base/text.h"
#include "kv/cluster/client/router.h"
#include "kv/gc/heap_client.h"
#include "kv/node/node_connection.h"
#include "rdma/open/fabrics.h"

namespace pippin::kv {

namespace {

void find_or_add_store(cluster::Map& map, const Options& options) {
  constexpr std::uint64_t kUsualArraySize = 10'000'000;
  if (map.store(options.name) != nullptr || !options.create) {
    const cluster::StoreEntry& store = map.store_called(options.name);
    return check_store_suits(options, store.index, store.evicts);
  }
  if (map.stores.size() == kMaxStores)
    fail(Errc::kFull, "the cluster has its limit of {} stores; use fewer", kMaxStores);
  const IndexKind& index = IndexKind::named(trim(options.index).empty() ? "hash" : options.index);
  const std::uint64_t keys = options.keys != 0 ? options.keys : kUsualArraySize;
  map.stores.push_back(
      {options.name, std::string{index.name}, options.evict, index.integer_keys ? keys : 0});
}

Starter<Backend> router_starter(const Url& url, const Options& options) {
  rdma::check_options(options.fabric);
  const auto locator = etcd::ClusterUrl::parse(url.to_string());
  const auto map_cache = std::make_shared<cluster::MapCache>(
      locator, cluster::edit_map(*etcd::EtcdClient::open(locator, options.fabric), locator,
                                 [&](cluster::Map& map) { find_or_add_store(map, options); }));
  return [map_cache, locator, &options](runtime::ServiceSet& services) -> Backend& {
    runtime::Core& core = runtime::Core::here();
    auto& router = services.start<cluster::Router>(
        core, map_cache, options,
        core.index() == 0 ? etcd::EtcdClient::open(locator, options.fabric) : nullptr);
    router.await_first_tries();
    return router;
  };
}

}  // namespace

Url parse_store_url(std::string_view text) {
  const Url url = Url::parse(text);
  return url.scheme == etcd::kScheme ? url : rdma::parse_fabric_url(text);
}

Starter<Client> client_starter(std::shared_ptr<rdma::Fabric> fabric, const Options& options) {
  return [fabric = std::move(fabric), options](runtime::ServiceSet& services) -> Client& {
    runtime::Core& core = runtime::Core::here();
    auto& connection = services.start<rdma::Connection>(core, fabric, options.fabric);
    Client* client = nullptr;
    open_with_areas(connection, [&] {
      client = &services.start<Client>(connection, options, Client::ClusterBinding{});
    });
    if (core.index() == 0 && !connection.traits().is_embedded) client->look_for_expiries();
    return *client;
  };
}

Starter<Backend> backend_starter(const Url& url, const Options& options) {
  if (url.scheme == etcd::kScheme) return router_starter(url, options);
  std::shared_ptr<rdma::Fabric> fabric = rdma::open_fabric(url, options.fabric, options.memory);
  if (url.place.empty() || url.scheme == "sim") return client_starter(std::move(fabric), options);
  return [fabric, url, &options](runtime::ServiceSet& services) -> Backend& {
    auto& node = services.start<NodeConnection>(runtime::Core::here(), url.to_string(), options);
    node.connect(fabric);
    return node;
  };
}

}  // namespace pippin::kv
