#include "kv/lock/lock_service.h"

#include "base/scope_guard.h"
#include "kv/gc/heap_client.h"
#include "rdma/open/fabrics.h"

namespace pippin::kv {

LockService::LockService(runtime::Core& core, const LockOptions& options, Url url,
                         std::shared_ptr<rdma::Fabric> fabric)
    : Reconnector{core, options.fabric, std::move(url), std::move(fabric)},
      lock_options_{options} {}

LockService::LockService(runtime::Core& core, const LockOptions& options, cluster::Router& router)
    : Reconnector{core, options.fabric, {}, nullptr}, lock_options_{options} {
  // A member that has died must not hold a caller up for longer than the cluster takes to drop it.
  options_.timeout = std::min(options_.timeout, router.routes().map().lease());
  watcher_.emplace(router, options, [this](const LockHome& home) {
    break_down("the cluster may have moved the lock table");
    url_ = rdma::parse_fabric_url(home.url);
  });
}

void LockService::open() {
  with_client(sched::kNever, [](LockClient&) {});
  sleep_until(crash_lease_end_);  // On a cluster, only calls wait for a new home to open.
}

std::unique_ptr<runtime::Service> LockService::start_client(rdma::Connection& connection) {
  const rdma::Membership& node = connection.membership();
  LockClient::Authority authority{node.first_token};
  if (watcher_) {
    if (node.node_instance != watcher_->home().node)
      fail(Errc::kConnectionLost, "the memory node at {} is not the one that has the lock table",
           watcher_->home().url);
    authority = {watcher_->home().first_token, &watcher_->trusted_until()};
  } else {
    // A crash of the memory node loses the lock words, but a holder from before the crash may not
    // have noticed. Its lease must end first, or the lock could have two holders.
    const std::uint64_t known = std::exchange(memory_id_, node.memory_id);
    const Duration since = known != 0 && known != node.memory_id ? Duration{} : node.since_crash;
    if (since < lock_options_.lease) crash_lease_end_ = core_.now() + lock_options_.lease - since;
  }
  std::unique_ptr<LockClient> client;
  open_with_areas(connection, [&] {
    client = std::make_unique<LockClient>(connection, lock_options_, authority);
  });
  return client;
}

void LockService::with_client(Time deadline, FunctionRef<void(LockClient&)> work) {
  constexpr Duration kSteady = std::chrono::milliseconds{200};
  cluster::RoutingTable::RetryDeadline fail_over;
  for (bool is_retry = false;; is_retry = true) {
    std::string why;
    std::optional<Time> connected;
    try {
      if (watcher_) watcher_->check_trust();
      rdma::ConnectionInUse* const current = reach_by(deadline);
      if (current == nullptr) return;
      connected = core_.now();
      ++current->users;
      const ScopeGuard leave{[current] { --current->users; }};
      return work(static_cast<LockClient&>(*current->client));
    } catch (const Error& error) {
      const bool was_steady = connected && core_.now() - *connected > kSteady;
      const bool may_retry = watcher_ || (connected && (!is_retry || was_steady));
      if (!rdma::is_out_of_reach(error) || !may_retry) throw;
      if (was_steady) fail_over = {};
      why = error.what();
    }
    if (watcher_) watcher_->await_check(fail_over, deadline, why);
    if (core_.now() >= deadline) return;
  }
}

std::shared_ptr<LockRequest> LockService::acquire(std::string_view name, bool shared,
                                                  std::optional<Time> deadline) {
  std::shared_ptr<LockRequest> request;
  with_client(deadline.value_or(sched::kNever), [&](LockClient& client) {
    const Time opens_at = watcher_ ? watcher_->opens_at() : crash_lease_end_;
    if (core_.now() < opens_at) {
      sleep_until(std::min(opens_at, deadline.value_or(Time{})));
      if (core_.now() < opens_at) return;
    }
    request = client.acquire(name, shared, deadline);
    try {
      if (request && watcher_) watcher_->check_grant(request->token);
    } catch (const Error&) {
      std::exchange(request, nullptr)->drop();
      throw;
    }
  });
  return request;
}

void LockService::stop() noexcept {
  if (watcher_) watcher_->stop();
  Reconnector::stop();
}

}  // namespace pippin::kv
