#pragma once

#include <compare>
#include <cstdint>
#include <string>

#include <pippin/kv/store.h>

namespace pippin::bench {

/// What is loaded into a store.
struct Data {
  std::string index;
  std::uint64_t keys = 0;
  std::size_t value_size = 0;

  auto operator<=>(const Data&) const = default;
};

/// One measurement to make: clients that read and update one key after another.
struct Point {
  Data data;
  std::string sync;
  unsigned clients = 0;
  unsigned write_percent = 0;
  double skew = 0;    ///< The exponent of an exact Zipf distribution; 0 for uniform keys.
  bool adds = false;  ///< Whether each write is an `add` on the first key.

  bool operator==(const Point&) const = default;
};

struct Figures {
  unsigned cores = 0;
  std::uint64_t operations = 0;
  double seconds = 0;
  double p50_us = 0;
  double p99_us = 0;
  kv::Statistics store;  ///< Counted during the measured window only.
};

}  // namespace pippin::bench
