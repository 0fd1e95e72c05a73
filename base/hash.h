#pragma once

#include <cstdint>
#include <string_view>

#define XXH_INLINE_ALL
// With -Og, GCC 14 fails on the functions that xxHash forces inline. `flatten` inlines them
// instead.
#define XXH_NO_INLINE_HINTS 1
#include <xxhash.h>

namespace pippin {

/// XXH3, by the widest instructions that this processor has.
[[gnu::noinline, gnu::flatten]] std::uint64_t hash_of_any(std::string_view bytes,
                                                          std::uint64_t seed);

/// The same hash for 9 to 32 bytes. All of xxHash is inlined here, and the compiler keeps only the
/// branches for those sizes.
[[gnu::flatten]] inline std::uint64_t hash_of_short(std::string_view bytes, std::uint64_t seed) {
  if (bytes.size() <= 8 || bytes.size() > 32) __builtin_unreachable();
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

/// Keys and small values mostly have a size at which choosing the instructions would cost as much
/// as the hash.
[[gnu::always_inline]] inline std::uint64_t hash_of(std::string_view bytes,
                                                    std::uint64_t seed = 0) {
  return bytes.size() > 8 && bytes.size() <= 32 ? hash_of_short(bytes, seed)
                                                : hash_of_any(bytes, seed);
}

}  // namespace pippin
