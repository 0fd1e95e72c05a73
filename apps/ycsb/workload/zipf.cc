#include "apps/ycsb/workload/zipf.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

namespace pippin::ycsb {
namespace {

constexpr unsigned kBandsPerOctave = 32;

/// The integral of `x^-skew` from `from` over `width`, precise also for a skew near 1.
double integral(double from, double width, double skew) {
  const double span = std::log1p(width / from);
  const double rise = 1 - skew;
  return rise == 0 ? span : std::pow(from, rise) * std::expm1(rise * span) / rise;
}

}  // namespace

double zeta(std::uint64_t items, double skew) {
  constexpr std::uint64_t kSummed = 256;
  double sum = 0;
  for (std::uint64_t k = std::min(items, kSummed); k > 0; --k) sum += std::pow(k, -skew);
  if (items <= kSummed) return sum;

  // The Euler-Maclaurin formula gives the rest.
  const auto ends = [skew](double x) { return std::pow(x, -skew) * (0.5 - skew / (12 * x)); };
  const auto last = static_cast<double>(items);
  return sum + integral(kSummed, last - kSummed, skew) + ends(last) - ends(kSummed);
}

Zipf::Zipf(std::uint64_t items, double skew, Form form) : items_{items}, skew_{skew}, form_{form} {
  const bool approximate = form == Form::kYcsb && items > 2;
  const double tail_scale = approximate ? (zeta(items, skew) - zeta(2, skew)) /
                                              integral(2, static_cast<double>(items - 2), skew)
                                        : 0;
  std::vector<Band> bands;
  std::vector<double> weights;
  for (Band band; band.first() < items;) {
    band.sure = static_cast<std::uint16_t>(std::min(odds(band, band.last()), 0xFFFFU));
    bands.push_back(band);

    const auto first = static_cast<double>(band.first());
    const double height = approximate && first >= 2 ? tail_scale * integral(first, 1, skew)
                                                    : std::pow(first + 1, -skew);
    weights.push_back(height * static_cast<double>(band.last() - band.first() + 1));

    if (++band.leading_bits == 2 * kBandsPerOctave && band.narrowness != 0) {
      band.leading_bits = kBandsPerOctave;
      --band.narrowness;
    }
  }
  fill_columns(std::move(bands), std::move(weights));
}

std::uint32_t Zipf::odds(const Band& band, std::uint64_t rank) const {
  if (rank >= items_) return 0;
  const double offset = form_ == Form::kExact ? 1 : 0.5;
  const double ratio =
      (static_cast<double>(band.first()) + offset) / (static_cast<double>(rank) + offset);
  return static_cast<std::uint32_t>(0x1p16 * std::pow(ratio, skew_));
}

// Builds the alias table by Vose's method: a band too light to fill its column leaves the remainder
// to a band that is too heavy for one column.
void Zipf::fill_columns(std::vector<Band> bands, std::vector<double> weights) {
  const std::size_t size = std::bit_ceil(bands.size() + 1);
  bands.resize(size);
  weights.resize(size);
  column_shift_ = 64 - std::countr_zero(size);

  const double mean = std::reduce(weights.begin(), weights.end()) / static_cast<double>(size);
  std::vector<std::size_t> light;
  std::vector<std::size_t> heavy;
  for (std::size_t i = 0; i < size; ++i) {
    columns_.push_back({0, {bands[i], bands[i]}});
    (weights[i] < mean ? light : heavy).push_back(i);
  }
  while (!light.empty() && !heavy.empty()) {
    const std::size_t giver = light.back();
    const std::size_t taker = heavy.back();
    light.pop_back();
    const double kept = std::max(weights[giver] / mean, 0.0);
    columns_[giver] = {static_cast<std::uint32_t>(kept * 0xFFFF'FFFF),
                       {bands[giver], bands[taker]}};
    weights[taker] -= mean - weights[giver];
    if (weights[taker] < mean) {
      heavy.pop_back();
      light.push_back(taker);
    }
  }
}

}  // namespace pippin::ycsb
