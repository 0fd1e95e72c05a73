#include "runtime/staging/stage.h"

#include "base/scope_guard.h"
#include "runtime/log.h"
#include "runtime/metrics.h"
#include "runtime/staging/stages.h"

namespace pippin::runtime {

Stage::Stage(Stages& stages, Core& core, unsigned cores, bool samples)
    : until_sample_{samples ? 1 : UINT64_MAX},
      stages_{stages},
      core_{core},
      cores_{cores},
      next_helper_{core.index()},
      tallied_busy_{core.busy()},
      tallied_at_{core.now()} {}

// The gaps between samples are random, so that they cannot align with a periodic pattern in the
// load.
void Stage::sample(std::string_view key) {
  constexpr std::uint64_t kMeanGap = 16;
  constexpr std::size_t kMostOfAllCores = 16'384;
  until_sample_ = 1 + core_.random().below(2 * kMeanGap);
  if (samples_.size() < kMostOfAllCores / front_cores()) samples_.push_back(hash_of(key));
}

void Stage::hand_over(FunctionRef<void()> work) {
  if (!hands_over_) return work();  // The roles have changed since the caller asked `keeps`.
  ++handed_over_;
  on_core(front_cores() + next_helper_++ % staging_.back_cores, work);
}

void Stage::lodge(std::unique_ptr<Tenant> tenant) {
  core_.scheduler().spawn(fibers_, {},
                          [this, own = std::move(tenant)]() mutable { host(std::move(own)); });
}

void Stage::host(std::unique_ptr<Tenant> tenant) {
  try {
    if (!is_closed_ && home_of(*tenant) == core_.index() && serve(*tenant)) return;
    const Shield shield;
    if (is_closed_ || core_.scheduler().is_stopping()) return tenant->say_goodbye();
    tenant->leave_core();
    ++moves_;
    on_core(home_of(*tenant), [&] { stages_.here().lodge(std::move(tenant)); });
  } catch (const std::exception& error) {
    log("a client was dropped: {}", error.what());
  }
}

/// Returns whether the tenant is finished.
bool Stage::serve(Tenant& tenant) {
  tenant.fiber_ = &core_.scheduler().current();
  tenants_.push_back(tenant);
  const ScopeGuard strike_off{
      [&] { tenant.is_linked() ? tenant.unlink() : static_cast<void>(--leaving_); }};
  try {
    tenant.serve();
    return true;
  } catch (const Cancelled&) {
    return false;
  }
}

void Stage::adopt(Staging staging) {
  staging_ = staging;
  hands_over_ = staging.back_cores != 0 && core_.index() < front_cores();
  tenants_.remove_if([this](const Tenant& tenant) {
    if (home_of(tenant) == core_.index()) return false;
    ++leaving_;
    core_.scheduler().cancel(*tenant.fiber_);
    return true;
  });
}

Stage::Tally Stage::take_tally() {
  const Time now = core_.now();
  Tally tally{requests_ - tallied_requests_, core_.busy() - tallied_busy_, now - tallied_at_,
              std::exchange(samples_, {})};
  tallied_requests_ = requests_;
  tallied_busy_ = core_.busy();
  tallied_at_ = now;
  return tally;
}

void Stage::close() {
  is_closed_ = true;
  core_.scheduler().cancel(fibers_);
  core_.scheduler().wait_for(fibers_);
}

void Stage::report(Metrics& metrics) const {
  metrics.gauge({"pippin_stage_is_back", "1 on a core of the memory-resident layer."},
                core_.index() >= front_cores() ? 1 : 0);
  metrics.gauge({"pippin_stage_hot_keys", "The keys that a front core serves itself."},
                hands_over_ ? staging_.hot_keys : 0);
  metrics.counter({"pippin_stage_handovers_total", "Runs of requests passed to a back core."},
                  handed_over_);
  metrics.counter({"pippin_stage_moves_total", "Connections passed on as roles changed."}, moves_);
}

}  // namespace pippin::runtime
