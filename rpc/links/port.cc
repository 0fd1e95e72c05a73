#include "rpc/links/port.h"

#include "rpc/regions.h"

namespace pippin::rpc {

std::shared_ptr<Port> Port::of(CoreContext& context, const rdma_cm_id& id) {
  auto core_port = rdma::verbs::CorePort::of(context.core(), id);
  std::weak_ptr<Port>& known = context.port(id.verbs, id.port_num);
  std::shared_ptr<Port> port = known.lock();
  if (!port || port->core_port_ != core_port)
    known = port = std::make_shared<Port>(context, std::move(core_port));
  return port;
}

Port::Port(CoreContext& context, std::shared_ptr<rdma::verbs::CorePort> core_port)
    : core_port_{std::move(core_port)} {
  context.watch(*this);
}

std::shared_ptr<const Port::Registration> Port::registration_of(Bytes bytes) {
  follow_regions();
  const auto behind = regions_.upper_bound(bytes.data());
  if (behind == regions_.begin()) return nullptr;
  auto& [start, known] = *std::prev(behind);
  const auto offset =
      reinterpret_cast<std::uintptr_t>(bytes.data()) - reinterpret_cast<std::uintptr_t>(start);
  if (offset + bytes.size() > known.size) return nullptr;
  if (known.registration) return known.registration;
  if (std::shared_ptr<const Mapping> region = known.region.lock()) {
    auto handle = domain().register_buffer(region->bytes());
    known.registration =
        std::make_shared<Registration>(Registration{std::move(region), std::move(handle)});
  }
  return known.registration;
}

bool Port::poll() noexcept {
  follow_regions();
  return core_port_->poll();
}

// Updates `regions_` if the process's regions have changed. A registration keeps its region mapped,
// so one found at the same address is still for the same region, and can be kept.
void Port::follow_regions() {
  const std::uint64_t version = regions_version();
  if (std::exchange(regions_version_, version) == version) [[likely]]
    return;
  const auto before = std::exchange(regions_, {});
  for (const std::shared_ptr<const Mapping>& region : all_regions()) {
    const auto known = before.find(region->data());
    regions_[region->data()] = {region->size(), region,
                                known != before.end() ? known->second.registration : nullptr};
  }
}

}  // namespace pippin::rpc
