#pragma once

#include <map>
#include <memory>

#include "base/mapping.h"
#include "rdma/verbs/core_port.h"
#include "rpc/core_context.h"

namespace pippin::rpc {

/// What a core's links on one port of an RDMA device share: the polling of its completions, and the
/// registrations of regions.
class Port final : Polled {
 public:
  /// A region that stays mapped and registered while this exists.
  struct Registration {
    std::shared_ptr<const Mapping> region;
    rdma::verbs::Owned<ibv_mr> handle;
  };

  /// The core's `Port` for the port that `id` is bound to. Each user must keep such an identifier
  /// alive for as long as it holds the `Port`. Parks.
  static std::shared_ptr<Port> of(CoreContext& context, const rdma_cm_id& id);

  Port(CoreContext& context, std::shared_ptr<rdma::verbs::CorePort> core_port);

  rdma::verbs::CorePort& core_port() const { return *core_port_; }
  const rdma::verbs::Domain& domain() const { return core_port_->domain(); }
  std::size_t most_segments() const { return std::min<std::size_t>(domain().most_segments(), 16); }

  /// The registration of the region that contains all of `bytes`, or null if no region does.
  /// Registers the region on first use, and throws `Errc::kUnavailable` if that fails.
  std::shared_ptr<const Registration> registration_of(Bytes bytes);

  bool poll() noexcept override;

 private:
  struct KnownRegion {
    std::size_t size;
    std::weak_ptr<const Mapping> region;
    std::shared_ptr<const Registration> registration;
  };

  bool prepare_to_sleep() noexcept override { return core_port_->prepare_to_sleep(); }
  void follow_regions();

  std::shared_ptr<rdma::verbs::CorePort> core_port_;
  std::map<const std::byte*, KnownRegion> regions_;
  std::uint64_t regions_version_ = 0;
};

}  // namespace pippin::rpc
