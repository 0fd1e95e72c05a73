#include "runtime/user_metrics.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <mutex>

#include <pippin/runtime/metrics.h>

#include "base/fail.h"
#include "base/fork_guard.h"
#include "base/text.h"
#include "runtime/core.h"
#include "runtime/metrics.h"

namespace pippin {
namespace runtime {

struct SeriesDefinition {
  Metrics::Kind kind;
  std::string name;
  std::string help;
  Metrics::Labels labels;
  std::vector<double> bounds{};
};

namespace {

bool is_identifier(std::string_view text, std::string_view punctuation) {
  const auto is_digit = [](char letter) { return letter >= '0' && letter <= '9'; };
  const auto is_allowed = [&](char letter) {
    return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z') ||
           is_digit(letter) || punctuation.find(letter) != std::string_view::npos;
  };
  return !text.empty() && !is_digit(text.front()) && !text.starts_with("__") &&
         std::ranges::all_of(text, is_allowed);
}

void check_definition(const SeriesDefinition& series) {
  constexpr std::size_t kMostBounds = 256;
  const auto refuse = [&](std::string_view because) {
    fail(Errc::kInvalidArgument, "the metric {} is refused: {}", quote(series.name), because);
  };
  if (!is_identifier(series.name, "_:") || series.name.starts_with("pippin_")) {
    refuse("a name has letters, digits and underscores, and starts with no digit and not pippin_");
  }
  for (const auto& [name, value] : series.labels) {
    if (!is_identifier(name, "_") || name == "core" || name == "le") {
      refuse(quote(name) + " cannot name a label; use letters and underscores, but not core or le");
    }
    if (!is_utf8(value)) refuse("the value of its label " + name + " is not UTF-8");
  }
  if (!is_utf8(series.help)) refuse("its help is not UTF-8");
  const auto name_of = [](const auto& label) { return label.first; };
  if (std::ranges::adjacent_find(series.labels, {}, name_of) != series.labels.end()) {
    refuse("it has one label twice");
  }
  const std::vector<double>& bounds = series.bounds;
  if (bounds.size() > kMostBounds ||
      !std::ranges::all_of(bounds, [](double bound) { return std::isfinite(bound); }) ||
      std::ranges::adjacent_find(bounds, std::greater_equal{}) != bounds.end()) {
    refuse(fmt::format("its bounds must be finite, rising, and at most {}", kMostBounds));
  }
}

/// Every series that the process has defined. None is ever removed or changed.
class SeriesCatalog {
 public:
  static SeriesCatalog& instance() {
    return once([] { return SeriesCatalog{}; });
  }

  std::size_t define(SeriesDefinition series) {
    constexpr std::size_t kMostSeries = 100'000;
    std::ranges::sort(series.labels);
    check_definition(series);
    const ProcessLock lock{mutex_};
    std::map<Metrics::Labels, std::size_t>& family = families_[series.name];
    if (!family.empty()) {
      const SeriesDefinition& first = all_[family.begin()->second];
      if (first.kind != series.kind || first.bounds != series.bounds) {
        fail(Errc::kInvalidArgument, "the metric {} exists with another type or other bounds",
             series.name);
      }
    }
    if (const auto same = family.find(series.labels); same != family.end()) return same->second;
    if (all_.size() == kMostSeries) {
      fail(Errc::kFull, "a process has at most {} series; give {} fewer values of its labels",
           kMostSeries, series.name);
    }
    family.emplace(series.labels, all_.size());
    all_.push_back(std::move(series));
    return all_.size() - 1;
  }

  const SeriesDefinition& at(std::size_t series) const {
    const ProcessLock lock{mutex_};
    return all_[series];
  }

  std::size_t size() const {
    const ProcessLock lock{mutex_};
    return all_.size();
  }

 private:
  mutable std::mutex mutex_;
  std::deque<SeriesDefinition> all_;
  std::map<std::string, std::map<Metrics::Labels, std::size_t>> families_;
};

}  // namespace

void UserMetrics::add_cell(std::size_t series) {
  const SeriesDefinition& definition = SeriesCatalog::instance().at(series);
  cells_.resize(std::max(cells_.size(), series + 1));
  cells_[series].definition = &definition;
  if (!definition.bounds.empty()) cells_[series].buckets.resize(definition.bounds.size() + 1);
}

void UserMetrics::report(Metrics& metrics) {
  for (std::size_t index = 0, count = SeriesCatalog::instance().size(); index < count; ++index) {
    const auto& [definition, value, buckets] = cell(index);
    Metrics::Series& series =
        metrics.find(definition->kind, {definition->name, definition->help}, definition->labels);
    series.value = value;
    for (std::size_t bucket = 0; bucket < buckets.size(); ++bucket) {
      series.count += buckets[bucket];
      if (bucket + 1 != buckets.size())
        series.count_up_to[definition->bounds[bucket]] = series.count;
    }
  }
}

}  // namespace runtime

namespace metrics {
namespace {

using Kind = runtime::Metrics::Kind;

runtime::UserMetrics::Cell& cell_of(std::size_t series) {
  return runtime::Core::here().user_metrics().cell(series);
}

std::size_t define(runtime::SeriesDefinition series) {
  return runtime::SeriesCatalog::instance().define(std::move(series));
}

std::vector<double> or_latencies(std::vector<double> bounds) {
  if (!bounds.empty()) return bounds;
  for (const std::uint64_t nanoseconds : runtime::latency_bounds()) {
    bounds.push_back(static_cast<double>(nanoseconds) / 1e9);
  }
  return bounds;
}

}  // namespace

Counter::Counter(const std::string& name, const std::string& help, Labels labels)
    : series_{define({Kind::kCounter, name, help, std::move(labels)})} {}

void Counter::add(double amount) const {
  runtime::UserMetrics::Cell& cell = cell_of(series_);
  if (amount < 0 || std::isnan(amount)) {
    fail(Errc::kInvalidArgument, "the counter {} cannot grow by {}; use a Gauge for what can fall",
         cell.definition->name, amount);
  }
  cell.value += amount;
}

Gauge::Gauge(const std::string& name, const std::string& help, Labels labels)
    : series_{define({Kind::kGauge, name, help, std::move(labels)})} {}

void Gauge::set(double value) const { cell_of(series_).value = value; }

void Gauge::add(double amount) const { cell_of(series_).value += amount; }

Histogram::Histogram(const std::string& name, const std::string& help, Labels labels,
                     std::vector<double> bounds)
    : series_{define(
          {Kind::kHistogram, name, help, std::move(labels), or_latencies(std::move(bounds))})} {}

void Histogram::observe(double value) const {
  runtime::UserMetrics::Cell& cell = cell_of(series_);
  const std::vector<double>& bounds = cell.definition->bounds;
  ++cell.buckets[static_cast<std::size_t>(std::ranges::lower_bound(bounds, value) -
                                          bounds.begin())];
  cell.value += value;
}

}  // namespace metrics
}  // namespace pippin
