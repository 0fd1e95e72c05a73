#include "base/hash.h"

#ifdef PIPPIN_XXH_DISPATCH
// Declared here, because xxh_x86dispatch.h cannot be included beside xxHash's inline definitions.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" std::uint64_t XXH3_64bits_withSeed_dispatch(const void* data, std::size_t size,
                                                       std::uint64_t seed);

/// xxHash 0.8.1 leaves the upper halves of the vector registers dirty, which makes the next SSE
/// instruction cost as much as hashing a kilobyte.
[[gnu::target("avx")]] static void clear_upper_halves() { __builtin_ia32_vzeroupper(); }
#endif

namespace pippin {

std::uint64_t hash_of_any(std::string_view bytes, std::uint64_t seed) {
#ifdef PIPPIN_XXH_DISPATCH
  constexpr std::size_t kLongestWithoutVectors = 240;
  if (bytes.size() > kLongestWithoutVectors) {
    const std::uint64_t hash = XXH3_64bits_withSeed_dispatch(bytes.data(), bytes.size(), seed);
    if (__builtin_cpu_supports("avx")) clear_upper_halves();
    return hash;
  }
#endif
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

}  // namespace pippin
