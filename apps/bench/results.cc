#include "apps/bench/results.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

namespace pippin::bench {
namespace {

double per_operation(std::uint64_t count, const Figures& figures) {
  return static_cast<double>(count) /
         static_cast<double>(std::max<std::uint64_t>(figures.operations, 1));
}

double rate_of(const Figures& figures) {
  return static_cast<double>(figures.operations) / figures.seconds;
}

std::string_view masked_cas_of(const Figures& figures) {
  return figures.native_masked_cas ? "native" : "lowered";
}

}  // namespace

std::string format_tables(const Site& site, std::span<const Row> rows) {
  constexpr std::string_view kLine =
      "{:6} {:>9} {:>5} {:>4} {:>6} {:7} {:27} {:>7} {:>7} {:>8} {:>8} {:>6} {:>7}\n";
  const auto fixed = [](double number, int digits) {
    return fmt::format("{:.{}f}", number, digits);
  };
  std::string text;
  std::string_view experiment;
  for (const auto& [own_experiment, point, figures] : rows) {
    if (!figures) continue;
    if (std::exchange(experiment, own_experiment) != own_experiment) {
      text += fmt::format("{}{}, on {}{}; verbs and retries are per operation\n",
                          text.empty() ? "" : "\n", experiment, site.url.scheme,
                          site.is_simulated() ? " (simulated)" : "");
      text += fmt::format(kLine, "index", "keys", "value", "skew", "writes", "masked", "sync",
                          "clients", "Mops/s", "p50 us", "p99 us", "verbs", "retries");
    }
    text += fmt::format(kLine, point.data.index, point.data.keys, point.data.value_size, point.skew,
                        fmt::format("{}%", point.write_percent), masked_cas_of(*figures),
                        point.sync, point.clients, fixed(rate_of(*figures) / 1e6, 2),
                        fixed(figures->p50_us, 1), fixed(figures->p99_us, 1),
                        fixed(per_operation(figures->store.verbs, *figures), 2),
                        fixed(per_operation(figures->store.cas_failures, *figures), 2));
  }
  return text;
}

std::string format_json(const Site& site, std::span<const Row> rows) {
  using Json = nlohmann::ordered_json;
  Json points = Json::array();
  for (const auto& [experiment, point, figures] : rows) {
    if (!figures) continue;
    const kv::Statistics& store = figures->store;
    points.push_back(
        {{"experiment", experiment},
         {"index", point.data.index},
         {"keys", point.data.keys},
         {"value_size", point.data.value_size},
         {"skew", point.skew},
         {"write_percent", point.write_percent},
         {"masked_cas", masked_cas_of(*figures)},
         {"sync", point.sync},
         {"clients", point.clients},
         {"cores", figures->cores},
         {"operations", figures->operations},
         {"seconds", figures->seconds},
         {"ops_per_second", rate_of(*figures)},
         {"p50_us", figures->p50_us},
         {"p99_us", figures->p99_us},
         {"verbs_per_op", per_operation(store.verbs, *figures)},
         {"retries_per_op", per_operation(store.cas_failures, *figures)},
         {"messages_per_op", per_operation(store.messages, *figures)},
         {"combined_locally_per_op", per_operation(store.combined_locally, *figures)},
         {"combined_globally_per_op", per_operation(store.combined_globally, *figures)},
         {"absorbed_per_op", per_operation(store.absorbed, *figures)},
         {"queue_timeouts", store.queue_timeouts}});
  }
  const Json report{{"format", "pippin-bench"},
                    {"version", 1},
                    {"suite", "cider"},
                    {"fabric", site.url.scheme},
                    {"simulated", site.is_simulated()},
                    {"seed", site.seed},
                    {"points", std::move(points)}};
  return report.dump() + '\n';
}

}  // namespace pippin::bench
