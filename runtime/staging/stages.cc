#include "runtime/staging/stages.h"

#include <unistd.h>

#include <algorithm>

#include <pippin/runtime/blocking.h>

#include "base/fail.h"
#include "runtime/log.h"
#include "runtime/simulation.h"
#include "runtime/staging/tuner.h"

namespace pippin::runtime {

Stages::Stages(const Options& options) : Stages{} {
  const Staging first = options.fixed.value_or(Staging{});
  if (first.back_cores >= core_count()) {
    fail(Errc::kInvalidArgument, "{} back cores leave none of the {} to serve clients; add cores",
         first.back_cores, core_count());
  }
  const bool may_stage = options.fixed ? first.back_cores != 0 : core_count() > 1;
  first_core_.runtime().call_all({sched::Role::kService}, [&] {
    Core& core = Core::here();
    stages_[core.index()] = &core.start<Stage>(*this, core, core_count(), may_stage);
    threads_[core.index()] = ::gettid();
  });
  if (!may_stage) return;

  if (Simulation::of_thread() == nullptr) ways_.emplace(options.resctrl);
  if (first.back_ways != 0 && cache_ways() == 0) {
    fail(Errc::kUnavailable, "the cache's ways cannot be divided without a writable resctrl at {}",
         options.resctrl);
  }
  arrange(first);
  first_core_.scheduler().spawn(tuner_, {}, [this, searches = !options.fixed] {
    set_fiber_name("stage tuner");
    try {
      Tuner{*this}.run(searches);
    } catch (const Error& error) {
      log("the stages stay as they are, since their tuner has failed: {}", error.what());
    }
  });
}

Stages::~Stages() {
  close();
  on_each([](Stage& stage) { Core::here().stop(stage); });
}

void Stages::close() {
  first_core_.scheduler().cancel(tuner_);
  first_core_.scheduler().wait_for(tuner_);
  // Twice, since a tenant may have been on its way to a core that had closed.
  for (int round = 0; round < 2; ++round) on_each([](Stage& stage) { stage.close(); });
}

void Stages::on_each(FunctionRef<void(Stage&)> fn) const {
  first_core_.runtime().call_all({sched::Role::kService}, [&] {
    if (Stage* const stage = stages_[this_core()]) fn(*stage);
  });
}

void Stages::admit(std::unique_ptr<Tenant> tenant) {
  tenant->number_ = admitted_++;
  const unsigned home = here().home_of(*tenant);
  if (home == this_core()) return here().lodge(std::move(tenant));
  on_core(home, [&] { here().lodge(std::move(tenant)); });
}

void Stages::arrange(Staging staging) {
  using namespace std::chrono_literals;
  const Staging before = here().staging();
  on_each([&](Stage& stage) { stage.adopt(staging); });
  if (cache_ways() != 0) run_blocking([&] { partition_cache(before, staging); });
  if (staging.back_cores == before.back_cores) return;

  const Time limit = Clock::now() + 100ms;  // A tenant may be in a long request.
  on_each([&](Stage& stage) {
    while (!stage.is_settled() && Clock::now() < limit) Core::here().scheduler().pause(100us);
  });
}

void Stages::partition_cache(Staging before, Staging after) const {
  if (!ways_) return;
  if (after.back_ways != before.back_ways) ways_->allow(after.back_ways);
  const auto [fewer, more] = std::minmax(before.back_cores, after.back_cores);
  for (unsigned from_end = fewer; from_end < more; ++from_end)
    ways_->place(threads_[threads_.size() - 1 - from_end], from_end < after.back_cores);
}

void Stages::publish(const std::shared_ptr<const HotSet>& hot_set) {
  on_each([&](Stage& stage) { stage.adopt(hot_set); });
}

std::vector<Stage::Tally> Stages::take_tallies() {
  std::vector<Stage::Tally> tallies(stages_.size());
  on_each([&](Stage& stage) { tallies[this_core()] = stage.take_tally(); });
  return tallies;
}

}  // namespace pippin::runtime
