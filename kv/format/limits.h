#pragma once

#include <pippin/kv/store.h>

#include "base/fail.h"

namespace pippin::kv {

inline void check_key_size(std::size_t size) {
  if (size <= kMaxKeySize) [[likely]]
    return;
  fail(Errc::kInvalidArgument,
       "a key of {} bytes is past the limit of {} (kv::kMaxKeySize); use a hash of it",
       std::size_t{size}, kMaxKeySize);
}

inline void check_ttl(Ttl ttl) {
  if (!ttl || *ttl <= std::chrono::years{100}) [[likely]]
    return;
  fail(Errc::kInvalidArgument,
       "a time to live is past the limit of 100 years; give none, for ever");
}

/// Throws unless a value of `size` bytes may be stored.
inline void check_value_size(std::size_t size) {
  if (size <= kMaxValueSize) [[likely]]
    return;
  fail(Errc::kInvalidArgument,
       "a value of {} bytes is past the limit of {} (kv::kMaxValueSize); split it over several "
       "keys",
       std::size_t{size}, kMaxValueSize);
}

}  // namespace pippin::kv
