#pragma once

#include <cstdint>

namespace pippin::kv {

/// A one-word summary of the free space in one block of the heap. The word is 0 unless a garbage
/// collection has opened the block: see `Blocks`.
struct BlockSummary {
  static constexpr std::uint64_t kWhole = 8192;

  bool is_open() const { return share != 0; }

  std::uint64_t head : 21 = 0;    ///< Free 16-byte units at the start of the block.
  std::uint64_t tail : 21 = 0;    ///< Free 16-byte units at the end of the block.
  std::uint64_t largest : 8 = 0;  ///< The largest size class that fits in a gap.
  std::uint64_t share : 14 = 0;   ///< The free fraction, out of `kWhole`, rounded up.
};

}  // namespace pippin::kv
