#pragma once

#include <compare>

namespace pippin::runtime {

/// How a service's work is divided among the cores. *Front* cores, μTPS's cache-resident layer,
/// poll, parse, serve hot keys and reply. *Back* cores, its memory-resident layer, serve the rest.
struct Staging {
  auto operator<=>(const Staging&) const = default;

  /// How many cores, counted from the last, are back cores. With 0, each request runs to completion
  /// on the core where it arrives.
  unsigned back_cores = 0;

  /// How many of the most popular keys the front cores serve themselves.
  unsigned hot_keys = 0;

  /// How many ways of the last-level cache the back cores may fill. With 0, all.
  unsigned back_ways = 0;
};

}  // namespace pippin::runtime
