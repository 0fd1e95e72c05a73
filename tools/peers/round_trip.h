#pragma once

#include <iostream>

#include <fmt/format.h>

#include "apps/bench/measurement.h"
#include "apps/bench/shapes.h"

// What the peers of `pippin bench serialize` share.
namespace peer {

namespace bench = pippin::bench;

struct Trip {
  std::size_t bytes = 0;
  std::uint64_t checksum = 0;
};

/// The `main` of a program that takes a shape and a way. `round_trip(sample, way)` returns a
/// function that encodes the sample, checks and reads it, and returns a `Trip`.
template <class RoundTrip>
int measure_round_trips(int argc, char** argv, RoundTrip round_trip) {
  if (argc != 3 || std::ranges::count(bench::kShapes, argv[1]) == 0) {
    std::cerr << "usage: " << argv[0] << " SHAPE WAY\n";
    return 2;
  }
  bench::Samples{}.with(argv[1], [&](const auto& sample) {
    auto once = round_trip(sample, std::string_view{argv[2]});
    Trip trip;
    bench::obscure(&sample);
    const bench::Measurement result = bench::repeat_for(std::chrono::milliseconds{300}, 256, [&] {
      trip = once();
      bench::obscure(&trip);
    });
    fmt::print("{{\"ops_per_second\": {:.0f}, \"p99_us\": {}, \"bytes\": {}, \"checksum\": {}}}\n",
               result.rate(), result.microseconds_at(99), trip.bytes, trip.checksum);
  });
  return 0;
}

}  // namespace peer
