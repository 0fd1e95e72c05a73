#pragma once

#include <cstdint>
#include <string_view>

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace pippin {

/// XXH3, by the widest instructions that this processor has.
std::uint64_t hash_of_any(std::string_view bytes, std::uint64_t seed);

/// The same. Keys and small values mostly have 17 to 32 bytes, where a call would cost as much as
/// the hash.
[[gnu::always_inline]] inline std::uint64_t hash_of(std::string_view bytes,
                                                    std::uint64_t seed = 0) {
  if (bytes.size() <= 16 || bytes.size() > 32) return hash_of_any(bytes, seed);
  // This is what XXH3_64bits_withSeed calls, which GCC does not inline.
  return XXH3_len_17to128_64b(reinterpret_cast<const xxh_u8*>(bytes.data()), bytes.size(),
                              XXH3_kSecret, sizeof XXH3_kSecret, seed);
}

}  // namespace pippin
