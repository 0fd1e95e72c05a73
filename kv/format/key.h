#pragma once

#include <algorithm>

#include "base/hash.h"

namespace pippin::kv {

/// A user's key with its hash, which is computed once per operation.
struct Key {
  [[gnu::always_inline]] Key(std::string_view key, std::uint64_t seed)
      : text{key}, hash{hash_of(key, seed)} {}

  std::string_view text;
  std::uint64_t hash;
};

/// What the hash index keeps of a key in its slot. Never 0, which is the fingerprint of an empty
/// slot.
inline std::uint8_t fingerprint_of(const Key& key) {
  return std::max(static_cast<std::uint8_t>(key.hash), std::uint8_t{1});
}

}  // namespace pippin::kv
