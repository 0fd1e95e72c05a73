#pragma once

#include <cstdint>

namespace pippin::kv {

/// What is free in one block of the heap, in one word. It is 0 unless a collection has opened the
/// block: see `Blocks`.
struct BlockSummary {
  static constexpr std::uint64_t kWhole = 8192;

  bool is_open() const { return share != 0; }

  std::uint64_t head : 21 = 0;    ///< The free units at its start,
  std::uint64_t tail : 21 = 0;    ///< and at its end.
  std::uint64_t largest : 8 = 0;  ///< The largest size class that fits.
  std::uint64_t share : 14 = 0;   ///< How much is free, in parts of `kWhole`, rounded up.
};

}  // namespace pippin::kv
