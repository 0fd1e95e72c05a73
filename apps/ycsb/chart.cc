#include "apps/ycsb/chart.h"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

namespace pippin::ycsb {
namespace {

// The edges of the plot area, in a picture of 760 by 320.
constexpr double kLeftEdge = 70;
constexpr double kRightEdge = 730;
constexpr double kTopEdge = 30;
constexpr double kBottomEdge = 270;

double place_on(const Chart::Axis& axis, double value, double from, double to) {
  const double first = axis.ticks.front().at;
  return from + (to - from) * (value - first) / (axis.ticks.back().at - first);
}

std::string svg_text(double x, double y, std::string_view anchor, std::string_view text) {
  return fmt::format("<text x='{:.1f}' y='{:.1f}' text-anchor='{}'>{}</text>\n", x, y, anchor,
                     text);
}

}  // namespace

std::string abbreviate(double number) {
  for (const std::string_view unit : {"", " k", " M"}) {
    if (number < 999.5) return fmt::format("{:.3g}{}", number, unit);
    number /= 1000;
  }
  return fmt::format("{:.3g} G", number);
}

Chart::Axis Chart::Axis::linear(std::string title, double most) {
  if (most <= 0) most = 1;
  const double power = std::pow(10, std::floor(std::log10(most / 8)));
  double step = 10 * power;
  for (const double factor : {5, 2, 1}) {
    if (most / (factor * power) <= 8) step = factor * power;
  }
  Axis axis{std::move(title), {}};
  for (int i = 0; (i - 1) * step < most; ++i)
    axis.ticks.push_back({i * step, abbreviate(i * step)});
  return axis;
}

Chart::Axis Chart::Axis::logarithmic(std::string title, double least, double most) {
  const auto first = static_cast<int>(std::floor(least));
  Axis axis{std::move(title), {}};
  for (int power = first; power <= std::max(static_cast<int>(std::ceil(most)), first + 1);
       ++power) {
    axis.ticks.push_back({static_cast<double>(power), abbreviate(std::pow(10, power))});
  }
  return axis;
}

std::string Chart::to_svg() const {
  const auto across = [&](double value) { return place_on(x, value, kLeftEdge, kRightEdge); };
  const auto down = [&](double value) { return place_on(y, value, kBottomEdge, kTopEdge); };
  std::string svg = fmt::format("<svg viewBox='0 0 760 320' role='img' aria-label='{} by {}'>\n",
                                y.title, x.title);
  for (const auto& [at, label] : x.ticks) {
    svg += fmt::format("<path class='grid' d='M{:.1f} {}V{}'/>", across(at), kTopEdge, kBottomEdge);
    svg += svg_text(across(at), kBottomEdge + 18, "middle", label);
  }
  for (const auto& [at, label] : y.ticks) {
    svg += fmt::format("<path class='grid' d='M{} {:.1f}H{}'/>", kLeftEdge, down(at), kRightEdge);
    svg += svg_text(kLeftEdge - 8, down(at) + 4, "end", label);
  }
  svg += svg_text((kLeftEdge + kRightEdge) / 2, kBottomEdge + 42, "middle", x.title);
  svg += svg_text(0, kTopEdge - 16, "start", y.title);

  std::string legend;
  for (std::size_t i = 0; i < lines.size(); ++i) {
    svg += fmt::format("<polyline class='line{}' points='", i);
    for (const Point point : lines[i].points) {
      svg += fmt::format("{:.1f},{:.1f} ", across(point.x), down(point.y));
    }
    svg += "'/>\n";
    if (lines[i].name.empty()) continue;
    legend += fmt::format("<tspan class='line{}' dx='14'>■</tspan> {}", i, lines[i].name);
  }
  return svg + svg_text(kRightEdge, kTopEdge - 16, "end", legend) + "</svg>\n";
}

}  // namespace pippin::ycsb
