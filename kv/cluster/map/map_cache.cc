#include "kv/cluster/map/map_cache.h"

#include "etcd/registration.h"

namespace pippin::kv::cluster {

std::shared_ptr<const Map> MapCache::latest() const {
  const std::scoped_lock lock{mutex_};
  return latest_;
}

void MapCache::publish(const Map& map) {
  {
    const std::scoped_lock lock{mutex_};
    if (map.id != latest_->id || map.version <= latest_->version) return;
    latest_ = std::make_shared<const Map>(map);
    version_.store(map.version, std::memory_order_release);
  }
  for (unsigned index = 0; index < runtime_.core_count(); ++index)
    runtime_.core(index).poller().wake();
}

void MapCache::edit(const rdma::Options& options, FunctionRef<void(Map&)> change) {
  publish(edit_map(*EtcdClient::open(cluster_, options), cluster_, change));
}

void MapCache::follow(EtcdClient& etcd_client) {
  const Duration lease = latest()->lease();
  // Failures of etcd can be ignored: the cached map stays valid for as long as the memory nodes
  // renew leases for its version.
  etcd::repeat_forever(lease / 32, /*logs=*/false, [&] {
    const ClusterState state = ClusterState::read(etcd_client, kMapKey);
    if (state.map) publish(*state.map);
    etcd_client.await_change(kMapKey, state.mark, lease / 3);
  });
}

}  // namespace pippin::kv::cluster
