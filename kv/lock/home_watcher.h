#pragma once

#include <functional>

#include <pippin/kv/locks.h>

#include "kv/cluster/client/router.h"
#include "kv/format/lock_home.h"

namespace pippin::kv {

/// Tells one core which member of a cluster has a lock table, and moves the table when that member
/// is lost.
///
/// A lock table is not replicated. Only its `LockHome` is, as a key of the cluster. A core trusts
/// its leases for one lease period after it has begun a read that found the home unchanged. So
/// every lease from a former home has ended one lease period after the move, even if that member
/// still answers. The new home grants nothing until then. `tests/models/lock_home.pml` checks that.
class HomeWatcher {
 public:
  /// Calls `on_change` with the first home, and whenever the core must give up its leases. Parks.
  HomeWatcher(cluster::Router& router, const LockOptions& options,
              std::function<void(const LockHome&)> on_change);

  /// Parks.
  void stop() noexcept;

  const LockHome& home() const { return home_; }
  const Time& trusted_until() const { return trusted_until_; }

  /// When the home may first grant a lock.
  Time opens_at() const { return opens_at_; }

  /// Throws `Errc::kConnectionLost` unless the core may trust the home now.
  void check_trust() const;

  /// The same for a lock that the home has just granted. It also throws if the token is past the
  /// home's `token_limit`, which the next check then raises.
  void check_grant(std::uint64_t token);

  /// For a caller that could not use the home. Has the home checked now, and parks briefly,
  /// cancellably, and not beyond `deadline`. Throws `Errc::kUnavailable` once the cluster has had
  /// its time to fail over.
  void await_check(cluster::RoutingTable::RetryDeadline& fail_over, Time deadline,
                   const std::string& why);

 private:
  void watch();
  void check();
  bool must_move(const LockHome& home) const;
  LockHome next_home(const std::optional<LockHome>& former) const;
  void adopt(const LockHome& home, Time asked);

  cluster::Router& router_;
  sched::Scheduler& scheduler_;
  std::string table_;
  std::chrono::milliseconds lease_;
  std::function<void(const LockHome&)> on_change_;
  LockHome home_;
  Time trusted_until_{};
  Time opens_at_{};
  std::uint64_t highest_token_ = 0;
  sched::WaitList resting_{scheduler_};
  sched::FiberSet fiber_;
};

}  // namespace pippin::kv
