#pragma once

#include <atomic>
#include <optional>

#include "runtime/staging/cache_ways.h"
#include "runtime/staging/stage.h"

namespace pippin::runtime {

/// μTPS's thread architecture, for any service whose requests have keys.
///
/// The service makes each client a `Tenant`. For each request, the tenant asks its core's `Stage`
/// whether it `keeps` the key, and if not, passes the work to `hand_over`. Any core can serve any
/// request at any time, and a tenant waits for the work that it hands over. So the roles of front
/// and back core affect only performance, and changing them cannot lose or reorder a request.
class Stages {
 public:
  struct Options {
    /// If empty, a tuner chooses the staging, and chooses again when the load shifts.
    std::optional<Staging> fixed{};

    std::string resctrl = "/sys/fs/resctrl";
  };

  /// Make and destroy it on core 0. Both park.
  explicit Stages(const Options& options);
  Stages(const Stages&) = delete;
  Stages& operator=(const Stages&) = delete;
  ~Stages();

  /// Parks until the tenants have ended. Call it before destroying anything that they use.
  void close();

  /// The calling core's stage.
  Stage& here() const { return *stages_[Core::of_thread()->index()]; }

  /// Starts a tenant on a front core. Parks.
  void admit(std::unique_ptr<Tenant> tenant);

  // For core 0, and one fiber at a time. Each parks.

  /// Changes the roles, and waits a little for the tenants to move.
  void arrange(Staging staging);

  /// Replaces the hot set. Each core switches between two requests, and the old set is freed when
  /// the last core has switched.
  void publish(const std::shared_ptr<const HotSet>& hot_set);

  std::vector<Stage::Tally> take_tallies();

  unsigned cache_ways() const { return ways_ ? ways_->count() : 0; }

 private:
  Stages() = default;  // Delegated to, so that a failure runs the destructor.

  void on_each(FunctionRef<void(Stage&)> fn) const;
  void partition_cache(Staging before, Staging after) const;

  Core& first_core_ = Core::here();
  std::vector<Stage*> stages_ = std::vector<Stage*>(core_count());
  std::vector<pid_t> threads_ = std::vector<pid_t>(core_count());
  std::optional<CacheWays> ways_;
  std::atomic<std::uint64_t> admitted_ = 0;
  sched::FiberSet tuner_;
};

}  // namespace pippin::runtime
