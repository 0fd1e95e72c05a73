#pragma once

// Boost's `concurrent_flat_map`, a concurrent hash table in local memory, set up for speed: keys
// and values inline, the table sized beforehand and on huge pages, and an inlined hash.

#include <cstring>

#include <boost/unordered/concurrent_flat_map.hpp>

#include "base/bytes.h"
#include "base/hash.h"
#include "tools/peers/local_ycsb.h"

namespace pippin::ycsb {

struct KeyHash {
  using is_transparent = void;            // NOLINT(readability-identifier-naming): Boost's name.
  using is_avalanching = std::true_type;  // NOLINT(readability-identifier-naming)

  [[gnu::flatten]] std::size_t operator()(std::string_view key) const {
    return XXH3_64bits(key.data(), key.size());
  }
};

struct KeyEqual {
  using is_transparent = void;  // NOLINT(readability-identifier-naming)

  bool operator()(std::string_view one, std::string_view other) const {
    return same_text(one, other);
  }
};

template <class Key, std::size_t kValueSize>
using FlatMap = boost::concurrent_flat_map<
    Key, std::array<char, kValueSize>, KeyHash, KeyEqual,
    HugePageAllocator<std::pair<const Key, std::array<char, kValueSize>>>>;

}  // namespace pippin::ycsb
