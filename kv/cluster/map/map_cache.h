#pragma once

#include <atomic>
#include <mutex>

#include "kv/cluster/map/cluster_state.h"
#include "runtime/runtime.h"

namespace pippin::kv::cluster {

/// The latest map that a runtime knows, for all of its cores.
class MapCache {
 public:
  MapCache(ClusterUrl cluster, Map first)
      : cluster_{std::move(cluster)},
        latest_{std::make_shared<const Map>(std::move(first))},
        version_{latest_->version} {}

  std::uint64_t version() const { return version_.load(std::memory_order_acquire); }
  std::shared_ptr<const Map> latest() const;

  /// Stores the map and wakes every core, if the map is a later version for the same cluster.
  void publish(const Map& map);

  /// Calls `edit_map` through a connection of its own, and publishes the result. Parks.
  void edit(const rdma::Options& options, FunctionRef<void(Map&)> change);

  /// Publishes each new map, until the fiber is cancelled. It waits out any failure of etcd.
  [[noreturn]] void follow(EtcdClient& etcd_client);

 private:
  runtime::Runtime& runtime_ = runtime::Core::here().runtime();
  ClusterUrl cluster_;
  mutable std::mutex mutex_;
  std::shared_ptr<const Map> latest_;
  std::atomic<std::uint64_t> version_;
};

}  // namespace pippin::kv::cluster
