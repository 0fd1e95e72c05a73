#include "kv/cluster/map/map_cache.h"

#include "etcd/registration.h"

namespace pippin::kv::cluster {

std::shared_ptr<const Map> Feed::latest() const {
  const std::scoped_lock lock{mutex_};
  return latest_;
}

void Feed::publish(const Map& map) {
  {
    const std::scoped_lock lock{mutex_};
    if (map.id != latest_->id || map.epoch <= latest_->epoch) return;
    latest_ = std::make_shared<const Map>(map);
    epoch_.store(map.epoch, std::memory_order_release);
  }
  for (unsigned index = 0; index < runtime_.core_count(); ++index)
    runtime_.core(index).poller().wake();
}

void Feed::follow(Agreement& agreement) {
  const Duration lease = latest()->lease();
  // While etcd is away, the map that is known stays valid for as long as the memory nodes say so.
  etcd::keep_at(lease / 32, /*logs=*/false, [&] {
    const View view = View::read(agreement, kMapKey);
    if (view.map) publish(*view.map);
    agreement.await_change(kMapKey, view.mark, lease / 3);
  });
}

}  // namespace pippin::kv::cluster
