#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <optional>
#include <thread>

#include <pippin/runtime/blocking.h>
#include <pippin/runtime/runtime.h>
#include <pippin/runtime/simulate.h>

#include "base/fail.h"
#include "base/text.h"
#include "runtime/api/metrics_server.h"
#include "runtime/api/threads.h"
#include "runtime/inspect/fiber_dump.h"
#include "runtime/machine.h"
#include "runtime/signal_relay.h"
#include "runtime/simulation.h"

namespace pippin {

using runtime::Core;
using runtime::FiberDump;

namespace {

void refuse_nesting() {
  if (Core::of_thread() == nullptr) return;
  fail(Errc::kMisuse, "a runtime was started from a fiber; use spawn or on_core there");
}

/// The first signal aborts the runtime. A later one kills the process, which is the way out if a
/// fiber never parks.
class StopOnSignal {
 public:
  explicit StopOnSignal(runtime::Runtime& runtime) : runtime_{runtime} {}
  StopOnSignal(const StopOnSignal&) = delete;
  StopOnSignal& operator=(const StopOnSignal&) = delete;
  ~StopOnSignal() { std::this_thread::sleep_until(echoes_until_.load()); }

 private:
  using Moment = std::chrono::steady_clock::time_point;

  /// A second signal within this time counts as the same request, because `timeout` signals a
  /// process and then its group.
  static constexpr std::chrono::milliseconds kEchoTime{100};

  void heed(int signal) {
    const Moment now = std::chrono::steady_clock::now();
    if (echoes_until_.load() == Moment{}) {
      echoes_until_ = now + kEchoTime;
      const std::string name = signal == SIGINT ? "SIGINT" : "SIGTERM";
      runtime_.abort(std::make_exception_ptr(Error{Errc::kInterrupted, "stopped by " + name}));
    } else if (now > echoes_until_.load()) {
      std::signal(signal, SIG_DFL);
      std::raise(signal);
    }
  }

  runtime::Runtime& runtime_;
  std::atomic<Moment> echoes_until_{};
  runtime::SignalSubscription subscription_{std::array{SIGINT, SIGTERM},
                                            [this](int signal) { heed(signal); }};
};

/// Runs `main` on `runtime`. `drive` must step the cores until the runtime has finished.
void run_with(runtime::Runtime& runtime, const Options& options, FunctionRef<void()> main,
              FunctionRef<void()> drive) {
  std::optional<runtime::MetricsServer> metrics;
  if (!options.metrics.empty()) metrics.emplace(runtime, HostPort::parse(options.metrics));
  runtime.launch(main);
  {
    std::optional<StopOnSignal> stop_on_signal;
    if (options.stop_on_signal) stop_on_signal.emplace(runtime);
    drive();
  }
  runtime.rethrow_failure();
}

/// A runtime that does not finish within `limit` fails, and its fibers are unwound.
void run_to_the_end(runtime::Simulation& simulation, runtime::Runtime& runtime,
                    std::chrono::milliseconds limit) {
  constexpr std::chrono::milliseconds kEndless = std::chrono::years{100};
  if (simulation.run(limit < kEndless ? Time{limit} : sched::kNever)) return;
  std::vector<std::optional<FiberDump>> dumps;
  for (unsigned index = 0; index < runtime.core_count(); ++index) {
    dumps.emplace_back(FiberDump::of(runtime.core(index), false));
  }
  const Error failure =
      simulation.is_at_rest()
          ? Error{Errc::kMisuse, describe_deadlock(dumps)}
          : Error{Errc::kTimedOut, "it ran past its time_limit\n" + describe(dumps)};
  runtime.abort(std::make_exception_ptr(failure));
  simulation.run(sched::after(simulation.now(), std::chrono::minutes{1}));
}

/// Runs `main` with one seed. Returns the cause if the run failed.
std::optional<std::string> simulate_seed(std::uint64_t seed, const SimulationOptions& options,
                                         FunctionRef<void()> main) {
  runtime::Simulation simulation{seed, runtime::Simulation::Order::kShuffled};
  const Options complete{.cores = options.cores};
  runtime::Runtime& runtime = simulation.add_runtime(complete);
  try {
    run_with(runtime, complete, main,
             [&] { run_to_the_end(simulation, runtime, options.time_limit); });
  } catch (const std::exception& error) {
    return error.what();
  }
  if (options.has_failed && options.has_failed()) return "a check failed";
  return std::nullopt;
}

}  // namespace

void run(const Options& options, FunctionRef<void()> main) {
  refuse_nesting();
  Options complete = options;
  if (complete.cores == 0) complete.cores = options.simulation_seed ? 1 : available_cores();

  if (options.simulation_seed) {
    runtime::Simulation simulation{*options.simulation_seed};
    runtime::Runtime& runtime = simulation.add_runtime(complete);
    return run_with(runtime, complete, main,
                    [&] { run_to_the_end(simulation, runtime, std::chrono::milliseconds::max()); });
  }
  runtime::Runtime runtime{complete, sched::machine_time(), entropy()};
  run_with(runtime, complete, main, [&] { runtime::run_on_threads(runtime, complete); });
}

void simulate(const SimulationOptions& options, FunctionRef<void()> main) {
  refuse_nesting();
  if (options.seeds == 0) fail(Errc::kInvalidArgument, "simulate needs at least one seed");
  std::uint64_t seed = 1;
  std::uint64_t count = options.seeds;
  const char* const chosen = std::getenv("PIPPIN_SEED");  // NOLINT(concurrency-mt-unsafe)
  if (chosen != nullptr && *chosen != '\0') {
    const auto number = parse_integer<std::uint64_t>(trim(chosen));
    if (!number) fail(Errc::kInvalidArgument, "PIPPIN_SEED is {}, not a number", quote(chosen));
    seed = *number;
    count = 1;
  }
  for (; count != 0; ++seed, --count) {
    if (const std::optional<std::string> cause = simulate_seed(seed, options, main)) {
      fail(Errc::kFailed, "seed {0} failed (replay it with PIPPIN_SEED={0}): {1}", seed, *cause);
    }
  }
}

unsigned available_cores() {
  auto cores = static_cast<double>(runtime::allowed_cpus().size());
  // Rounded down: a core that polls would use up a fractional quota, and stall all the others.
  cores = std::min(cores, std::floor(runtime::cgroup_cpus().value_or(cores)));
  return std::clamp(static_cast<unsigned>(cores), 1U, runtime::Runtime::kMaxCores);
}

unsigned this_core() { return Core::here().index(); }

unsigned core_count() { return Core::here().runtime().core_count(); }

std::uint64_t random_word() { return Core::here().random().next(); }

void on_core(unsigned core, FunctionRef<void()> fn) {
  Core& here = Core::here();
  here.scheduler().check_may_park();
  here.runtime().call(core, here.scheduler().current().inherited, fn);
}

void on_each_core(FunctionRef<void()> fn) {
  Core& here = Core::here();
  here.scheduler().check_may_park();
  here.runtime().call_all(here.scheduler().current().inherited, fn);
}

std::string dump_fibers() {
  std::vector<std::optional<FiberDump>> dumps(core_count());
  on_each_core([&] {
    set_fiber_name("dump_fibers");
    dumps[this_core()] = FiberDump::of(Core::here(), true);
  });
  // Reading symbols is too slow, and takes too much stack, to be done on a fiber.
  return run_blocking([&] { return describe(dumps); });
}

}  // namespace pippin
