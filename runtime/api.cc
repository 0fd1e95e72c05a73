#include <algorithm>
#include <cmath>
#include <optional>

#include <pippin/runtime/runtime.h>

#include "base/fail.h"
#include "runtime/machine.h"
#include "runtime/metrics_server.h"
#include "runtime/simulation.h"
#include "runtime/stop_on_signal.h"
#include "runtime/threads.h"

namespace pippin {

using runtime::Core;

namespace {

/// Runs `main` on `runtime`, whose cores `drive` steps until it has finished.
void run_with(runtime::Runtime& runtime, const Options& options, FunctionRef<void()> main,
              FunctionRef<void()> drive) {
  std::optional<runtime::MetricsServer> metrics;
  if (!options.metrics.empty()) metrics.emplace(runtime, runtime::HostPort::parse(options.metrics));
  runtime.launch(main);
  {
    std::optional<runtime::StopOnSignal> stop_on_signal;
    if (options.stop_on_signal) stop_on_signal.emplace(runtime);
    drive();
  }
  runtime.rethrow_failure();
}

}  // namespace

void run(const Options& options, FunctionRef<void()> main) {
  if (Core::of_thread() != nullptr) {
    fail(Errc::kMisuse, "pippin::run was called from a fiber; use spawn or on_core there");
  }
  Options complete = options;
  if (complete.cores == 0) complete.cores = options.simulation_seed ? 1 : available_cores();

  if (options.simulation_seed) {
    runtime::Simulation simulation{*options.simulation_seed};
    return run_with(simulation.add_runtime(complete), complete, main, [&] {
      if (simulation.run()) return;
      fail(Errc::kMisuse, "the simulation is in a deadlock: every fiber is parked for good");
    });
  }
  runtime::Runtime runtime{complete, sched::machine_time(), entropy()};
  run_with(runtime, complete, main, [&] { runtime::run_on_threads(runtime, complete); });
}

unsigned available_cores() {
  auto cores = static_cast<double>(runtime::allowed_cpus().size());
  // Rounded down: a core that polls would use up a fractional quota, and stall all the others.
  cores = std::min(cores, std::floor(runtime::CgroupLimits::read().cpus.value_or(cores)));
  return std::clamp(static_cast<unsigned>(cores), 1U, runtime::Runtime::kMaxCores);
}

unsigned this_core() { return Core::here().index(); }

unsigned core_count() { return Core::here().runtime().core_count(); }

void on_core(unsigned core, FunctionRef<void()> fn) {
  Core& here = Core::here();
  here.scheduler().check_may_park();
  here.runtime().call(core, here.scheduler().current().role, fn);
}

void on_each_core(FunctionRef<void()> fn) {
  Core& here = Core::here();
  here.scheduler().check_may_park();
  here.runtime().call_all(here.scheduler().current().role, fn);
}

}  // namespace pippin
