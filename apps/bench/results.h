#pragma once

#include <span>
#include <string>
#include <string_view>

#include "apps/bench/testbed.h"

namespace pippin::bench {

struct Row {
  std::string_view experiment;
  Point point;
  std::optional<Figures> figures{};  ///< None if the run ended first.
};

/// A table for each experiment.
std::string format_tables(const Site& site, std::span<const Row> rows);

/// One object, on one line.
std::string format_json(const Site& site, std::span<const Row> rows);

}  // namespace pippin::bench
