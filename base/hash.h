#pragma once

#include <cstdint>
#include <string_view>

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace pippin {

/// XXH3, by the widest instructions that this processor has.
[[gnu::noinline]] std::uint64_t hash_of_any(std::string_view bytes, std::uint64_t seed);

/// The same hash, but inline for 17 to 32 bytes. Keys and small values mostly have that size, where
/// a call would cost as much as the hash. All of xxHash is inlined, and the compiler keeps only the
/// branch for that size.
[[gnu::always_inline, gnu::flatten]] inline std::uint64_t hash_of(std::string_view bytes,
                                                                  std::uint64_t seed = 0) {
  if (bytes.size() <= 16 || bytes.size() > 32) return hash_of_any(bytes, seed);
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

}  // namespace pippin
