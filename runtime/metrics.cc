#include "runtime/metrics.h"

#include <array>
#include <span>

namespace pippin::runtime {
namespace {

void add(Metrics::Series& series, const Histogram& histogram, std::span<const std::uint64_t> bounds,
         double per_unit) {
  series.value += static_cast<double>(histogram.sum()) / per_unit;
  series.count += histogram.count();
  for (const std::uint64_t bound : bounds) {
    series.count_up_to[static_cast<double>(bound) / per_unit] += histogram.count_up_to(bound);
  }
}

}  // namespace

Metrics::Series& Metrics::find(Kind kind, Name name, Labels labels) {
  Family& family = families_[std::string{name.name}];
  family.kind = kind;
  family.help = name.help;
  return family.series[std::move(labels)];
}

void Metrics::add_counts_of(const Metrics& other) {
  for (const auto& [name, family] : other.families_) {
    if (family.kind == Kind::kGauge) continue;
    for (const auto& [labels, series] : family.series) {
      Series& sum = find(family.kind, {name, family.help}, labels);
      sum.value += series.value;
      sum.count += series.count;
      for (const auto& [bound, count] : series.count_up_to) sum.count_up_to[bound] += count;
    }
  }
}

std::vector<std::uint64_t> latency_bounds() {
  std::vector<std::uint64_t> bounds;
  for (std::uint64_t decade = 1'000; decade <= 1'000'000'000; decade *= 10) {
    bounds.insert(bounds.end(), {decade, 2 * decade, 5 * decade});
  }
  return bounds;
}

void Metrics::latencies(Name name, const Histogram& nanoseconds, Labels labels) {
  add(find(Kind::kHistogram, name, std::move(labels)), nanoseconds, latency_bounds(), 1e9);
}

void Metrics::sizes(Name name, const Histogram& sizes, Labels labels) {
  constexpr std::array<std::uint64_t, 11> kBounds{1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024};
  add(find(Kind::kHistogram, name, std::move(labels)), sizes, kBounds, 1);
}

}  // namespace pippin::runtime
