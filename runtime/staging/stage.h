#pragma once

#include <memory>
#include <vector>

#include "base/hash.h"
#include "base/intrusive_list.h"
#include "runtime/core.h"
#include "runtime/staging/hot_set.h"
#include "runtime/staging/staging.h"

namespace pippin::runtime {

class Stages;

/// A source of requests, such as a connection, that lives on one front core at a time.
class Tenant : public ListHook {
 public:
  virtual ~Tenant() = default;

  /// Serves requests, and returns when the tenant is finished. To move the tenant, the stage
  /// cancels this call, and calls it again on another core. So it must run each request under a
  /// `Shield`.
  virtual void serve() = 0;

  /// Called on the old core when the tenant moves, between two calls of `serve`.
  virtual void leave_core() {}

  /// Called in the place of the next `serve` when the service stops. It may park, briefly.
  virtual void say_goodbye() {}

 private:
  friend class Stage;
  friend class Stages;

  std::uint64_t number_ = 0;
  sched::FiberState* fiber_ = nullptr;
};

/// One core's part in `Stages`.
class Stage final : public Service {
 public:
  /// What the core has done since it was last asked.
  struct Tally {
    std::uint64_t requests = 0;
    Duration busy{};
    Duration elapsed{};
    std::vector<std::uint64_t> samples;  ///< Hashes of keys.
  };

  /// If `samples` is set, the stage samples the keys that are passed to `keeps`.
  Stage(Stages& stages, Core& core, unsigned cores, bool samples);

  // For the service.

  /// Whether this core should serve the key itself. Ask once for each request.
  bool keeps(std::string_view key) {
    if (--until_sample_ == 0) [[unlikely]]
      sample(key);
    return !hands_over_ || hot_set_->rank_of(hash_of(key)) < staging_.hot_keys;
  }

  /// Runs `work` on a back core, and parks until it has ended. `work` is not copied.
  void hand_over(FunctionRef<void()> work);

  /// Tells the tuner of requests that were served.
  void count(std::uint64_t requests) { requests_ += requests; }

  const Staging& staging() const { return staging_; }
  unsigned front_cores() const { return cores_ - staging_.back_cores; }

  // For `Stages`.

  void lodge(std::unique_ptr<Tenant> tenant);
  unsigned home_of(const Tenant& tenant) const {
    return static_cast<unsigned>(tenant.number_ % front_cores());
  }

  /// Switches to `staging`, and tells the tenants that now belong on another core to move.
  void adopt(Staging staging);
  bool is_settled() const { return leaving_ == 0; }

  void adopt(std::shared_ptr<const HotSet> hot_set) { hot_set_ = std::move(hot_set); }
  Tally take_tally();

  /// Parks until this core's tenants have ended. More may still arrive from cores that are not
  /// closed.
  void close();

  void report(Metrics& metrics) const override;

 private:
  void sample(std::string_view key);
  void host(std::unique_ptr<Tenant> tenant);
  bool serve(Tenant& tenant);

  std::uint64_t until_sample_;
  bool hands_over_ = false;
  Staging staging_;
  std::uint64_t requests_ = 0;
  std::shared_ptr<const HotSet> hot_set_ = std::make_shared<HotSet>();

  Stages& stages_;
  Core& core_;
  unsigned cores_;
  unsigned next_helper_;
  std::vector<std::uint64_t> samples_;
  std::uint64_t tallied_requests_ = 0;
  Duration tallied_busy_;
  Time tallied_at_;
  std::uint64_t handed_over_ = 0;
  std::uint64_t moves_ = 0;
  std::size_t leaving_ = 0;
  bool is_closed_ = false;
  IntrusiveList<Tenant> tenants_;
  sched::FiberSet fibers_;
};

}  // namespace pippin::runtime
