#include "apps/bench/suite.h"

#include <iostream>

#include "apps/commands.h"
#include "apps/table.h"
#include "base/fail.h"
#include "base/files/messages.h"
#include "kv/store/open.h"
#include "rdma/open/fabrics.h"

namespace pippin::bench {
namespace {

std::string cell_of(const Json& value) {
  if (value.is_string()) return value.get<std::string>();
  if (!value.is_number_float()) return value.is_null() ? "-" : value.dump();
  const auto number = value.get<double>();
  return fmt::format("{:.{}f}", number, number >= 1000 ? 0 : number >= 1 ? 2 : 3);
}

}  // namespace

Sheet::Sheet(std::string_view suite)
    : facts_{{"format", "pippin-bench"}, {"version", 1}, {"suite", suite}} {}

void Sheet::add(Json settings, const Measurement& measurement, const Json& extras) {
  settings.update({{"operations", measurement.operations},
                   {"ops_per_second", measurement.rate()},
                   {"p50_us", measurement.microseconds_at(50)},
                   {"p99_us", measurement.microseconds_at(99)},
                   {"p999_us", measurement.microseconds_at(99.9)}});
  settings.update(extras);
  add_row(std::move(settings));
}

void Sheet::add_row(Json row) {
  points_.push_back(std::move(row));
  show_progress(fmt::format("measured so far: {}", points_.size()));
}

void Sheet::fill_and_print(bool as_json, FunctionRef<void()> measure) {
  const auto print = [&] {
    Json whole = facts_;
    whole["points"] = points_;
    std::cout << (as_json ? whole.dump() + '\n' : as_table());
  };
  try {
    measure();
    show_progress("");
  } catch (const Error&) {
    show_progress("");
    if (!points_.empty()) print();
    throw;
  }
  print();
}

std::string Sheet::as_table() const {
  std::vector<std::string> facts;
  for (const auto& [name, value] : facts_.items()) {
    if (name != "format" && name != "version") facts.push_back(name + ": " + cell_of(value));
  }
  std::vector<std::string> columns = columns_;
  for (const Json& point : points_) {
    for (const auto& [name, value] : point.items()) {
      if (columns_.empty() && std::ranges::count(columns, name) == 0) columns.push_back(name);
    }
  }
  apps::Table table{std::string(columns.size(), '>'), "  "};
  table.add_row(columns);
  for (const Json& point : points_) {
    std::vector<std::string> cells;
    cells.reserve(columns.size());
    for (const std::string& name : columns) cells.push_back(cell_of(point.value(name, Json{})));
    table.add_row(std::move(cells));
  }
  return with_commas(facts) + '\n' + table.to_string();
}

void CommonArguments::add_flags(CLI::App& command) {
  apps::add_duration_flag(command, "--window", window, "How long to measure each point");
  command.add_flag("--json", json, "Report as one JSON object");
}

void FabricArguments::add_flags(CLI::App& command) {
  window = {};
  CommonArguments::add_flags(command);
  command.add_option("--fabric", fabric, "Where to run")->type_name("URL")->capture_default_str();
  apps::add_number_flag(command, "--cores", "How many cores, each with its own clients (1)",
                        {1, 1024},
                        [this](std::uint64_t count) { cores = static_cast<unsigned>(count); });
  apps::add_metrics_flag(command, metrics);
  apps::add_fabric_flags(command, options);
}

void FabricArguments::run(Sheet& sheet, FunctionRef<void()> main) {
  using namespace std::chrono_literals;
  const std::string scheme = kv::parse_store_url(fabric).scheme;
  const bool simulated = scheme == "sim";
  if (window == 0s) window = simulated ? 5ms : 300ms;
  sheet.facts().update({{"fabric", scheme}, {"simulated", simulated}, {"cores", cores}});
  Options runtime{.cores = cores, .stop_on_signal = true};
  runtime.metrics = metrics;
  if (simulated) runtime.simulation_seed = 1;
  sheet.fill_and_print(json, [&] { pippin::run(runtime, main); });
}

std::string choose(std::string_view flag, std::string_view text,
                   std::span<const std::string_view> choices) {
  std::string name = to_lower(trim(text));
  if (std::ranges::find(choices, name) != choices.end()) return name;
  fail(Errc::kInvalidArgument, "{}: there is no {}; choose from {}", flag, quote(text),
       with_commas(choices));
}

}  // namespace pippin::bench

void pippin::apps::add_bench_command(CLI::App& app) {
  CLI::App& suites = *app.add_subcommand("bench", "Run a suite of benchmarks");
  suites.require_subcommand(1);
  bench::add_sched_suite(suites);
  bench::add_verbs_suite(suites);
  bench::add_lock_suite(suites);
  bench::add_echo_suite(suites);
  bench::add_serialize_suite(suites);
  bench::add_rpc_suite(suites);
  bench::add_udp_suite(suites);
  bench::add_serve_suite(suites);
  bench::add_stages_suite(suites);
  bench::add_cider_suite(suites);
  bench::add_store_suite(suites);
  bench::add_calls_suite(suites);
  bench::add_cluster_suite(suites);
  bench::add_fs_suite(suites);
  bench::add_tpcc_suite(suites);
  bench::add_tatp_suite(suites);
  bench::add_bank_suite(suites);
}
