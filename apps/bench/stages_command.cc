#include "apps/bench/stage_trial.h"
#include "apps/bench/suite.h"

namespace pippin::bench {
namespace {

using namespace std::chrono_literals;
using runtime::Staging;

struct StagesArguments : CommonArguments {
  bool simulates = false;
  std::uint64_t cores = 0;
  std::uint64_t keys = 5'000'000;
  std::uint64_t requests = 0;
  std::uint64_t back_cores = 0;
};

class StagesSuite {
 public:
  StagesSuite(const StagesArguments& arguments, Sheet& sheet)
      : arguments_{arguments},
        sheet_{sheet},
        loads_{arguments.simulates ? modelled_stage_loads() : real_stage_loads()} {
    if (arguments.simulates) return;
    store_.emplace(kv::Store::open(
        "shm://", {.memory = kv::Store::memory_for(arguments.keys, 16, 32, core_count())}));
    StageTrial::fill(*store_, arguments.keys);
  }

  void measure_fixed() {
    StageTrial trial = start(Staging{1});
    for (std::size_t load = 0; load < loads_.size(); ++load) {
      trial.turn_to(load);
      sleep_for(1500ms);  // Let the hot set adapt to the new load.
      add(load, "run-to-completion", {}, measure(trial, {}, arguments_.window));
      const auto [staging, measurement] = best_staging(trial);
      add(load, "staged", staging, measurement);
    }
  }

  /// Each window ends two seconds after the load has changed.
  void measure_auto() {
    StageTrial trial = start(std::nullopt);
    for (std::size_t load = 0; load < loads_.size(); ++load) {
      trial.turn_to(load);
      sleep_for(2s - std::min<Duration>(arguments_.window, 2s));
      const Measurement measurement = trial.measure(arguments_.window);
      add(load, "auto", trial.stages().here().staging(), measurement);
    }
  }

  /// For use under a profiler: runs the first load for a fixed number of requests.
  void count_out() {
    const Staging staging{static_cast<unsigned>(arguments_.back_cores)};
    StageTrial trial = start(staging);
    const Time begin = Clock::now();
    while (trial.requests() < arguments_.requests) sleep_for(1ms);
    add(0, staging.back_cores != 0 ? "staged" : "run-to-completion", staging,
        {trial.requests(), seconds_in(Clock::now() - begin), {}});
  }

 private:
  StageTrial start(std::optional<Staging> fixed) const {
    return {{.fixed = fixed}, store_ ? &*store_ : nullptr, arguments_.keys, loads_};
  }

  static Measurement measure(StageTrial& trial, Staging staging, Duration window) {
    trial.stages().arrange(staging);
    sleep_for(3ms);
    return trial.measure(window);
  }

  /// Tries every staging briefly, then measures the three fastest in full and returns the best.
  std::pair<Staging, Measurement> best_staging(StageTrial& trial) const {
    std::multimap<double, Staging, std::greater<>> glances;
    for (unsigned back_cores = 1; back_cores < core_count(); ++back_cores) {
      for (unsigned hot_keys = 0; hot_keys <= runtime::HotSet::kMostKeys; hot_keys += 1000)
        glances.emplace(measure(trial, {back_cores, hot_keys}, 15ms).rate(),
                        Staging{back_cores, hot_keys});
    }
    std::pair<Staging, Measurement> best{{}, {0, 1, {}}};
    for (const auto& [rate, staging] : glances | std::views::take(3)) {
      const Measurement measurement = measure(trial, staging, arguments_.window);
      if (measurement.rate() > best.second.rate()) best = {staging, measurement};
    }
    return best;
  }

  void add(std::size_t load, const char* model, Staging staging, const Measurement& measurement) {
    sheet_.add_row({{"load", loads_[load].name},
                    {"model", model},
                    {"back_cores", staging.back_cores},
                    {"hot_keys", staging.hot_keys},
                    {"operations", measurement.operations},
                    {"ops_per_second", measurement.rate()}});
  }

  const StagesArguments& arguments_;
  Sheet& sheet_;
  std::span<const StageLoad> loads_;
  std::optional<kv::Store> store_;
};

void run_stages_suite(const StagesArguments& arguments) {
  Options options{.cores = static_cast<unsigned>(arguments.cores),
                  .stack_size = 512 * kKiB,
                  .stop_on_signal = true};
  if (arguments.simulates) options.simulation_seed = 1;
  if (options.cores == 0)
    options.cores = arguments.simulates ? 28 : std::max(available_cores(), 2U);
  Sheet sheet{"stages"};
  sheet.facts().update({{"simulated", arguments.simulates}, {"cores", options.cores}});
  sheet.fill_and_print(arguments.json, [&] {
    run(options, [&] {
      StagesSuite suite{arguments, sheet};
      if (arguments.requests != 0) return suite.count_out();
      suite.measure_fixed();
      suite.measure_auto();
    });
  });
}

}  // namespace

void add_stages_suite(CLI::App& suites) {
  const auto arguments = std::make_shared<StagesArguments>();
  arguments->window = 500ms;
  CLI::App& command =
      *suites.add_subcommand("stages", "The thread models of pippin serve, fed from memory");
  arguments->add_flags(command);
  command.add_flag("--simulate", arguments->simulates, "Model the stages' costs, on virtual time");
  const auto add_count = [&](const char* flag, const char* help, apps::Range range,
                             std::uint64_t& count) {
    return apps::add_number_flag(command, flag, help, range, [&count](auto n) { count = n; });
  };
  add_count("--cores", "All that there are; simulated, 28", {2, 256}, arguments->cores);
  add_count("--keys", "How many (5000000)", {20'000, 1'000'000'000}, arguments->keys);
  CLI::Option* const requests = add_count("--requests", "Only serve so many, for a profiler",
                                          {1, UINT32_MAX}, arguments->requests);
  add_count("--back-cores", "While it does (0)", {0, 255}, arguments->back_cores)->needs(requests);
  command.callback([arguments] { run_stages_suite(*arguments); });
}

}  // namespace pippin::bench
