#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "apps/bench/cider/point.h"

namespace pippin::bench {

inline constexpr std::array<std::string_view, 6> kCiderExperiments{
    "targets", "clients", "skew", "values", "ablation", "counter"};

/// The part of CIDER's evaluation to run. An empty list selects everything.
struct Selection {
  std::vector<std::string> experiments{};
  std::vector<std::string> indexes{};
  std::vector<std::string> policies{};
  std::vector<unsigned> clients{};
  std::uint64_t keys = 0;
};

/// The points of one of `kCiderExperiments`.
std::vector<Point> points_of(std::string_view experiment, const Selection& selection);

}  // namespace pippin::bench
