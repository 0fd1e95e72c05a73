#pragma once

#include <cstdint>
#include <string_view>

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace pippin {

/// XXH3, by the widest instructions that this processor has.
[[gnu::noinline]] std::uint64_t hash_of_any(std::string_view bytes, std::uint64_t seed);

/// The same. Keys and small values mostly have 17 to 32 bytes, where a call would cost as much as
/// the hash. For those it inlines all of xxHash, of which the compiler keeps the one branch.
[[gnu::always_inline, gnu::flatten]] inline std::uint64_t hash_of(std::string_view bytes,
                                                                  std::uint64_t seed = 0) {
  if (bytes.size() <= 16 || bytes.size() > 32) return hash_of_any(bytes, seed);
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

}  // namespace pippin
