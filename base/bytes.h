#pragma once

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

/// A type whose bytes are all of its value, so that sending them leaks no padding.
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
  std::memcpy(&value, from, sizeof value);
  return value;
}

inline std::string_view as_text(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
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
