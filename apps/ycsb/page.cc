#include "apps/ycsb/page.h"

#include <algorithm>
#include <cmath>

#include "apps/ycsb/chart.h"
#include "base/files/messages.h"

namespace pippin::ycsb {
namespace {

constexpr std::string_view kStyle = R"(
:root { color-scheme: light dark }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 50em; margin: 2em auto; padding: 0 1em }
h1 { margin-bottom: 0 }
h2 { margin: 1.6em 0 .4em }
table { border-collapse: collapse; display: block; overflow-x: auto }
th, td { padding: .2em .7em; text-align: right; border-bottom: 1px solid #8884; white-space: nowrap }
tr > :first-child { text-align: left; padding-left: 0 }
td div { height: .8em; background: #2a7ab9 }
pre { white-space: pre-wrap; overflow-wrap: anywhere }
svg text { font-size: 13px; fill: currentColor }
polyline { fill: none; stroke: currentColor; stroke-width: 2; stroke-linejoin: round }
tspan { fill: currentColor }
.grid { stroke: #8884 }
.line0 { color: #2a7ab9 } .line1 { color: #e0801f } .line2 { color: #2e9e6b }
.line3 { color: #c8569b } .line4 { color: #888 }
)";

std::string as_html(std::string_view text) {
  std::string html;
  for (const char letter : text) {
    const bool is_markup = letter == '<' || letter == '>' || letter == '&';
    html += is_markup ? fmt::format("&#{};", int{letter}) : std::string(1, letter);
  }
  return html;
}

double in_seconds(Duration duration) { return std::chrono::duration<double>{duration}.count(); }

std::string latency_text(std::uint64_t nanoseconds) {
  const double us = static_cast<double>(nanoseconds) / 1e3;
  return fmt::format("{:.{}f}", us, us < 10 ? 2 : us < 100 ? 1 : 0);
}

std::string summary_of(const Measurement& measurement) {
  const Result& result = *measurement.result;
  const kv::Description& store = measurement.store;
  return fmt::format(
      "<h1>{} operations a second{}</h1>\n<p>The {} phase of <code>pippin ycsb</code> on "
      "<b>{}</b>, with the {} index and the policy {}: {} in {:.3f} s, by {} on {} in {}.</p>\n",
      abbreviate(result.throughput()), store.simulated ? ", simulated" : "",
      name_of(measurement.stage), as_html(store.fabric), as_html(store.index), as_html(store.sync),
      counted(result.overall().operations(), "operation"), in_seconds(result.elapsed),
      counted(result.clients, "client"), counted(result.cores, "core"),
      counted(result.processes, "process", "es"));
}

Chart throughput_chart(const Result& result) {
  const std::span counts = result.timeline.counts();
  const double interval = in_seconds(result.timeline.interval());
  const double elapsed = in_seconds(result.elapsed);
  const bool is_brief = elapsed < 1;
  const double scale = is_brief ? 1e3 : 1;

  Chart::Line line;
  double most = 0;
  // Skip the last interval. The run ended partway through it, so its rate would look too low.
  for (std::size_t i = 0; i + 1 < counts.size(); ++i) {
    const double rate = static_cast<double>(counts[i]) / interval;
    line.points.push_back({(static_cast<double>(i) + 0.5) * interval * scale, rate});
    most = std::max(most, rate);
  }
  return {Chart::Axis::linear(is_brief ? "milliseconds" : "seconds", elapsed * scale),
          Chart::Axis::linear("operations a second", most),
          {line}};
}

/// Latency by percentile. Each tick on the x axis adds a nine: 90, 99, 99.9 and so on.
Chart latency_chart(const Result& result) {
  constexpr std::array kPercentiles{"0", "90", "99", "99.9", "99.99", "99.999"};
  constexpr int kStepsPerTick = 20;
  const auto height_of = [](std::uint64_t nanoseconds) {
    return std::log10(static_cast<double>(std::max<std::uint64_t>(nanoseconds, 1)) / 1e3);
  };
  const Tally overall = result.overall();
  Chart chart{{"percentile", {}},
              Chart::Axis::logarithmic("microseconds", height_of(overall.latency_ns.min()),
                                       height_of(overall.latency_ns.max())),
              {}};
  for (const char* const label : kPercentiles) {
    chart.x.ticks.push_back({static_cast<double>(chart.x.ticks.size()), label});
  }
  for (std::size_t kind = 0; kind < kOperationKinds; ++kind) {
    const Histogram& latency = result.by_operation[kind].latency_ns;
    if (latency.count() == 0) continue;
    Chart::Line line{kOperationNames[kind]};
    const double end = std::min(chart.x.ticks.back().at, std::log10(latency.count()));
    for (int step = 0; step <= end * kStepsPerTick; ++step) {
      const double at = static_cast<double>(step) / kStepsPerTick;
      line.points.push_back({at, height_of(latency.percentile(100 - 100 * std::pow(10, -at)))});
    }
    chart.lines.push_back(std::move(line));
  }
  return chart;
}

std::string latency_table(const Result& result) {
  std::string html =
      "<table><tr><th>µs<th>Operations<th>Misses<th>Errors<th>P50<th>P99<th>P99.9<th>Most\n";
  for (std::size_t kind = 0; kind < kOperationKinds; ++kind) {
    const auto& [misses, errors, latency] = result.by_operation[kind];
    if (latency.count() == 0) continue;
    html += fmt::format("<tr><td>{}<td>{}<td>{}<td>{}", kOperationNames[kind], latency.count(),
                        misses, errors);
    for (const double percent : {50.0, 99.0, 99.9, 100.0}) {
      html += "<td>" + latency_text(latency.percentile(percent));
    }
    html += '\n';
  }
  return html + "</table>\n";
}

std::string counter_table(const Result& result) {
  constexpr double kLongestBarEm = 18;
  const auto over = [](std::uint64_t count, std::uint64_t whole) {
    return static_cast<double>(count) / static_cast<double>(std::max<std::uint64_t>(whole, 1));
  };
  std::uint64_t most = 0;
  for (const auto& [name, member] : kStoreCounters) most = std::max(most, result.store.*member);
  std::string html = "<table><tr><th>Counter<th>In all<th>Per operation<th>\n";
  for (auto [name, member] : kStoreCounters) {
    std::string words{name};
    std::ranges::replace(words, '_', ' ');
    const std::uint64_t count = result.store.*member;
    html += fmt::format("<tr><td>{}<td>{}<td>{:.4f}<td><div style='width: {:.2f}em'></div>\n",
                        words, count, over(count, result.overall().operations()),
                        kLongestBarEm * over(count, most));
  }
  return html + "</table>\n";
}

}  // namespace

std::string format_page(const Measurement& measurement, const Workload& workload) {
  const Result& result = *measurement.result;
  return fmt::format(
      "<!DOCTYPE html>\n<html lang='en'>\n<meta charset='utf-8'>\n"
      "<meta name='generator' content='{} 1'>\n"
      "<meta name='viewport' content='width=device-width'>\n<link rel='icon' href='data:,'>\n"
      "<title>pippin ycsb</title>\n<style>{}</style>\n{}"
      "<h2>Throughput over time</h2>\n{}"
      "<h2>Latency</h2>\n{}{}"
      "<h2>Verbs per operation</h2>\n{}"
      "<h2>Workload</h2>\n<pre>{}</pre>\n</html>\n",
      kPageFile.magic, kStyle, summary_of(measurement), throughput_chart(result).to_svg(),
      latency_chart(result).to_svg(), latency_table(result), counter_table(result),
      as_html(describe_shared_settings(workload)));
}

}  // namespace pippin::ycsb
