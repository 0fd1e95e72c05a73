#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace pippin::ycsb {

/// A line chart. Titles, labels and names must not contain markup.
struct Chart {
  struct Tick {
    double at = 0;
    std::string label;
  };

  /// An axis runs from its first tick to its last, and has at least two ticks.
  struct Axis {
    /// From 0 to at least `most`, in round steps.
    static Axis linear(std::string title, double most);

    /// An axis for base-10 logarithms that lie between `least` and `most`.
    static Axis logarithmic(std::string title, double least, double most);

    std::string title;
    std::vector<Tick> ticks;
  };

  struct Point {
    double x = 0;
    double y = 0;
  };

  struct Line {
    std::string_view name;  ///< For the legend, unless it is empty.
    std::vector<Point> points{};
  };

  /// An SVG element to embed in a page. The page must style the classes `grid` and `line0` to
  /// `line4`.
  std::string to_svg() const;

  Axis x;
  Axis y;
  std::vector<Line> lines;
};

/// A number in three digits, such as `0.25`, `740` or `4.12 M`.
std::string abbreviate(double number);

}  // namespace pippin::ycsb
