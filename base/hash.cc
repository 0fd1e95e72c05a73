#include "base/hash.h"

#ifdef PIPPIN_XXH_DISPATCH
// Its header cannot be included beside the inline definitions.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" std::uint64_t XXH3_64bits_withSeed_dispatch(const void* data, std::size_t size,
                                                       std::uint64_t seed);
#endif

namespace pippin {

std::uint64_t hash_of_any(std::string_view bytes, std::uint64_t seed) {
#ifdef PIPPIN_XXH_DISPATCH
  if (bytes.size() > XXH3_MIDSIZE_MAX) {
    return XXH3_64bits_withSeed_dispatch(bytes.data(), bytes.size(), seed);
  }
#endif
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

}  // namespace pippin
