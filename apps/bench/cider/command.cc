#include <iostream>
#include <map>
#include <memory>

#include <CLI/App.hpp>

#include "apps/bench/cider/experiments.h"
#include "apps/bench/cider/testbed.h"
#include "apps/bench/suite.h"
#include "base/files/messages.h"
#include "base/scope_guard.h"
#include "kv/sync/policy.h"
#include "rdma/open/fabrics.h"
#include "runtime/machine.h"

namespace pippin::bench {
namespace {

struct Arguments {
  std::string fabric = "sim://";
  Site site;
  Selection selection;
  bool json = false;
};

struct Row {
  std::string_view experiment;
  Point point;
  std::optional<Figures> figures{};  ///< Empty if the run ended before this point was measured.
};

Json describe_point(std::string_view experiment, const Point& point, const Figures& figures) {
  const auto per_operation = [&](std::uint64_t count) {
    return static_cast<double>(count) /
           static_cast<double>(std::max<std::uint64_t>(figures.operations, 1));
  };
  const kv::Statistics& store = figures.store;
  return {{"experiment", experiment},
          {"index", point.data.index},
          {"keys", point.data.keys},
          {"value_size", point.data.value_size},
          {"skew", point.skew},
          {"write_percent", point.write_percent},
          {"sync", point.sync},
          {"clients", point.clients},
          {"cores", figures.cores},
          {"operations", figures.operations},
          {"seconds", figures.seconds},
          {"ops_per_second", static_cast<double>(figures.operations) / figures.seconds},
          {"p50_us", figures.p50_us},
          {"p99_us", figures.p99_us},
          {"verbs_per_op", per_operation(store.verbs)},
          {"retries_per_op", per_operation(store.cas_failures)},
          {"messages_per_op", per_operation(store.messages)},
          {"combined_locally_per_op", per_operation(store.combined_locally)},
          {"combined_globally_per_op", per_operation(store.combined_globally)},
          {"absorbed_per_op", per_operation(store.absorbed)},
          {"queue_timeouts", store.queue_timeouts}};
}

/// The CIDER paper's 60 million keys, or as many millions as fit in half of the machine's memory.
/// On a real fabric, 10 million.
std::uint64_t default_keys(const Site& site) {
  constexpr std::uint64_t kMillion = 1'000'000;
  if (!site.is_simulated()) return 10 * kMillion;
  const std::uint64_t room = runtime::memory_limit().bytes / 2;
  std::uint64_t keys = 60 * kMillion;
  while (keys > kMillion && memory_for(site, {"", keys, 8}) > room) keys -= kMillion;
  return keys;
}

std::vector<Row> plan(const Selection& selection) {
  std::vector<Row> rows;
  for (const std::string_view experiment : kCiderExperiments) {
    const auto& chosen = selection.experiments;
    if (!chosen.empty() && std::ranges::find(chosen, experiment) == chosen.end()) continue;
    for (const Point& point : points_of(experiment, selection)) rows.push_back({experiment, point});
  }
  return rows;
}

/// Loads each set of data once, and measures each point once, whichever experiments share them.
void measure_rows(const Site& site, std::vector<Row>& rows) {
  std::map<Data, std::vector<Point>> by_data;
  std::size_t total = 0;
  for (const Row& row : rows) {
    std::vector<Point>& points = by_data[row.point.data];
    if (std::ranges::find(points, row.point) != points.end()) continue;
    points.push_back(row.point);
    ++total;
  }
  // Load the data set with the most keys first. A separate memory node outlives each data set, and
  // the first one loaded fixes the size of its index.
  std::vector<std::pair<Data, std::vector<Point>>> groups{by_data.begin(), by_data.end()};
  std::ranges::stable_sort(groups, std::greater{},
                           [](const auto& group) { return group.first.keys; });

  std::size_t done = 0;
  for (const auto& [data, points] : groups) {
    std::cerr << fmt::format(
        "{} of {} points done; loading {} keys with {}-byte values into the {} index\n", done,
        total, data.keys, data.value_size, data.index);
    measure_points(site, data, points, [&](const Point& point, const Figures& figures) {
      for (Row& row : rows) {
        if (row.point == point) row.figures = figures;
      }
      ++done;
      if (figures.operations < point.clients) {
        warn(fmt::format("{} with {} clients finished only {} operations; raise --window",
                         point.sync, point.clients, figures.operations));
      }
      show_progress(fmt::format("{} of {} points done", done, total));
    });
  }
}

void execute(Arguments arguments) {
  Site& site = arguments.site;
  Selection& selection = arguments.selection;
  site.url = rdma::parse_fabric_url(arguments.fabric);
  if (selection.keys == 0) selection.keys = default_keys(site);

  std::vector<Row> rows = plan(selection);
  Sheet sheet{"cider"};
  sheet.facts().update(
      {{"fabric", site.url.scheme}, {"simulated", site.is_simulated()}, {"seed", site.seed}});
  sheet.show_only({"experiment", "index", "keys", "value_size", "skew", "write_percent", "sync",
                   "clients", "ops_per_second", "p50_us", "p99_us", "verbs_per_op",
                   "retries_per_op"});
  sheet.fill_and_print(arguments.json, [&] {
    // Rows are added on the way out, because points are not measured in the order in which they are
    // shown, and a signal may end the run early.
    const ScopeGuard add_rows{[&] {
      for (const auto& [experiment, point, figures] : rows) {
        if (figures) sheet.add_row(describe_point(experiment, point, *figures));
      }
    }};
    measure_rows(site, rows);
  });
}

std::string experiment_named(std::string_view text) {
  std::string name = to_lower(trim(text));
  if (std::ranges::find(kCiderExperiments, name) != kCiderExperiments.end()) return name;
  fail(Errc::kInvalidArgument, "there is no experiment {}; choose from {}", quote(text),
       with_commas(kCiderExperiments));
}

void add_flags(CLI::App& command, Arguments& arguments) {
  Site& site = arguments.site;
  Selection& selection = arguments.selection;
  command.add_option("--fabric", arguments.fabric, "Where to run")
      ->type_name("URL")
      ->capture_default_str();
  add_list(command, "--only", "Some of " + with_commas(kCiderExperiments), selection.experiments,
           experiment_named);
  add_list(command, "--index", "These indexes, in place of each experiment's own",
           selection.indexes,
           [](std::string_view name) { return kv::IndexKind::named(name).name; });
  add_list(command, "--sync", "These policies, likewise", selection.policies,
           [](std::string_view name) { return kv::PolicyChoice::parse(name).name; });
  add_number_list(command, "--clients", "These numbers of clients, likewise", selection.clients,
                  {1, 1'000'000});
  apps::add_number_flag(command, "--keys", "How many keys (60,000,000 simulated, else 10,000,000)",
                        {1, 100'000'000'000}, [&](std::uint64_t keys) { selection.keys = keys; });
  apps::add_number_flag(command, "--cores", "The most cores to use (128 simulated, else all)",
                        {1, 1024},
                        [&](std::uint64_t cores) { site.cores = static_cast<unsigned>(cores); });
  apps::add_number_flag(command, "--seed", "Fixes the requests; on sim://, the whole run (1)",
                        {0, UINT64_MAX}, [&](std::uint64_t seed) { site.seed = seed; });
  apps::add_duration_flag(command, "--window", site.window,
                          "How long to measure each point (about 10ms simulated, else 400ms)");
  command.add_flag("--json", arguments.json, "Report as one JSON object, which tools/plot draws");
  apps::add_metrics_flag(command, site.metrics);
  apps::add_fabric_flags(command, site.fabric);
}

}  // namespace

void add_cider_suite(CLI::App& suites) {
  const auto arguments = std::make_shared<Arguments>();
  CLI::App& command =
      *suites.add_subcommand("cider", "CIDER's evaluation, for every policy and index");
  add_flags(command, *arguments);
  command.callback([arguments] { execute(*arguments); });
}

}  // namespace pippin::bench
