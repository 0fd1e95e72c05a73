#pragma once

#include "base/hash.h"

namespace pippin::kv {

/// A user's key with its hash, which is computed once per operation.
struct Key {
  [[gnu::always_inline]] Key(std::string_view key, std::uint64_t seed)
      : text{key}, hash{hash_of(key, seed)} {}

  std::string_view text;
  std::uint64_t hash;
};

}  // namespace pippin::kv
