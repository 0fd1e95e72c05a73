#pragma once

#include "kv/lock/home_watcher.h"
#include "kv/lock/lock_client.h"
#include "rdma/open/reconnector.h"

namespace pippin::kv {

/// One core's part of a `Locks`. It keeps a `LockClient` on the node that has the table, through
/// lost connections, restarts and a cluster's fail-overs.
class LockService final : public rdma::Reconnector {
 public:
  /// For a single node, which `fabric` reaches now. Parks.
  LockService(runtime::Core& core, const LockOptions& options, Url url,
              std::shared_ptr<rdma::Fabric> fabric);

  /// For a cluster. `router` is of the store `kLockHomeStore`. Parks.
  LockService(runtime::Core& core, const LockOptions& options, cluster::Router& router);

  /// Makes the first connection. Parks.
  void open();

  /// As `LockClient::acquire`. A waiter whose connection is lost joins the queue again.
  std::shared_ptr<LockRequest> acquire(std::string_view name, bool shared,
                                       std::optional<Time> deadline);

  void stop() noexcept override;

 private:
  std::unique_ptr<runtime::Service> start_client(rdma::Connection& connection) override;

  /// Calls `work` with a working client, and again if that loses its connection. Gives up at the
  /// deadline.
  void with_client(Time deadline, FunctionRef<void(LockClient&)> work);

  LockOptions lock_options_;
  std::uint64_t memory_id_ = 0;
  // On a single node: until then, a holder from before a crash of the node may have a lease.
  Time crash_lease_end_{};
  std::optional<HomeWatcher> watcher_;
};

}  // namespace pippin::kv
