#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>
#include <type_traits>

namespace pippin {

static_assert(std::endian::native == std::endian::little, "Pippin's formats are little-endian");

inline constexpr std::size_t kCacheLine = 64;
inline constexpr std::size_t kKiB = 1024;
inline constexpr std::size_t kMiB = 1024 * kKiB;
inline constexpr std::size_t kGiB = 1024 * kMiB;

using Bytes = std::span<const std::byte>;
using MutableBytes = std::span<std::byte>;

/// A type without padding, so that sending its bytes leaks no uninitialized memory.
template <class T>
concept Plain = std::has_unique_object_representations_v<T>;

template <Plain T>
Bytes bytes_of(const T& value) {
  return std::as_bytes(std::span{&value, 1});
}

template <Plain T>
MutableBytes mutable_bytes_of(T& value) {
  return std::as_writable_bytes(std::span{&value, 1});
}

/// Reads a `T` from memory of any alignment.
template <Plain T>
T load(const std::byte* from) {
  T value;
  std::memcpy(static_cast<void*>(&value), from, sizeof value);
  return value;
}

/// Prefetches a cache line. Without the empty `asm`, GCC would conclude that this function has no
/// effect, and drop the calls to it.
inline void prefetch(const void* address) {
  __builtin_prefetch(address);
  asm volatile("");
}

inline std::string_view as_text(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

// Keys and small values mostly have 16 to 32 bytes. The functions below handle those sizes inline,
// as two overlapping halves of 16 bytes, which is cheaper than a call to libc.

inline constexpr std::size_t kHalf = 16;

/// Returns the end of the copy.
[[gnu::always_inline]] inline char* copy_text(std::string_view from, char* to) {
  const std::size_t rest = from.size() - kHalf;
  if (rest > kHalf) return to + from.copy(to, from.size());
  std::memcpy(to, from.data(), kHalf);
  std::memcpy(to + rest, from.data() + rest, kHalf);
  return to + from.size();
}

/// `one < other`, without a call to libc if they differ in their first 16 bytes.
inline bool comes_before(std::string_view one, std::string_view other) {
  if (one.size() < kHalf || other.size() < kHalf) return one < other;
  const auto start_of = [](std::string_view text) {
    std::array<std::uint64_t, 2> words;
    std::memcpy(words.data(), text.data(), kHalf);
    return __uint128_t{__builtin_bswap64(words[0])} << 64 | __builtin_bswap64(words[1]);
  };
  return start_of(one) == start_of(other) ? one < other : start_of(one) < start_of(other);
}

[[gnu::always_inline]] inline bool same_text(std::string_view one, std::string_view other) {
  const std::size_t rest = one.size() - kHalf;
  if (rest > kHalf || one.size() != other.size()) return one == other;
  return __builtin_memcmp(one.data(), other.data(), kHalf) == 0 &&
         __builtin_memcmp(one.data() + rest, other.data() + rest, kHalf) == 0;
}

constexpr std::uint64_t divide_up(std::uint64_t value, std::uint64_t unit) {
  return (value + unit - 1) / unit;
}

constexpr std::uint64_t round_up(std::uint64_t value, std::uint64_t unit) {
  return divide_up(value, unit) * unit;
}

constexpr std::uint64_t round_down(std::uint64_t value, std::uint64_t unit) {
  return value / unit * unit;
}

}  // namespace pippin
