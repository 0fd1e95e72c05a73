#pragma once

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <cstdint>
#include <string_view>

namespace pippin::kv {

/// A user's key with its hash, which is computed once per operation.
struct Key {
  Key(std::string_view key, std::uint64_t seed)
      : text{key}, hash{XXH3_64bits_withSeed(key.data(), key.size(), seed)} {}

  std::string_view text;
  std::uint64_t hash;
};

}  // namespace pippin::kv
