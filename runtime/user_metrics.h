#pragma once

#include <cstdint>
#include <vector>

namespace pippin::runtime {

class Metrics;
struct SeriesDefinition;

/// One core's values of the program's own metrics.
class UserMetrics {
 public:
  struct Cell {
    const SeriesDefinition* definition = nullptr;  ///< Null until this core has used the series.
    double value = 0;
    std::vector<std::uint64_t> buckets{};  ///< One more than the bounds.
  };

  Cell& cell(std::size_t series) {
    if (series >= cells_.size() || cells_[series].definition == nullptr) [[unlikely]]
      add_cell(series);
    return cells_[series];
  }

  /// Reports every series of the process, including those that this core has never updated.
  void report(Metrics& metrics);

 private:
  void add_cell(std::size_t series);

  std::vector<Cell> cells_;
};

}  // namespace pippin::runtime
