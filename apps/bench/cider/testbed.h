#pragma once

#include <pippin/runtime/runtime.h>

#include "apps/bench/cider/point.h"
#include "rdma/fabric.h"

namespace pippin::bench {

/// Where points are measured.
struct Site {
  bool is_simulated() const { return url.scheme == "sim"; }

  Url url;
  rdma::Options fabric{};
  unsigned cores = 0;  ///< 0 means 128 if simulated, else all available cores.
  std::uint64_t seed = 1;
  Duration window{};  ///< How long each point is measured. 0 picks a time to suit the fabric.
  std::string metrics{};
};

/// Loads `data`, which all the points must have, and measures them one after another.
void measure_points(const Site& site, const Data& data, std::span<const Point> points,
                    FunctionRef<void(const Point&, const Figures&)> deliver);

/// The bytes of memory that a store needs to hold `data`.
std::uint64_t memory_for(const Site& site, const Data& data);

}  // namespace pippin::bench
