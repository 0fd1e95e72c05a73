#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "apps/ycsb/workload/block.h"

namespace pippin::ycsb {

inline constexpr std::string_view kKeyPrefix = "user";

/// YCSB's hash of a number below 2^40: the absolute value of the FNV-1a hash of its eight bytes.
constexpr std::uint64_t scramble(std::uint64_t number) {
  constexpr std::uint64_t kPrime = 0x100000001B3;
  std::uint64_t hash = 0xCBF29CE484222325;
  hash = (hash ^ (number & 0xFF)) * kPrime;
  hash = (hash ^ (number >> 8 & 0xFF)) * kPrime;
  hash = (hash ^ (number >> 16 & 0xFF)) * kPrime;
  hash = (hash ^ (number >> 24 & 0xFF)) * kPrime;
  hash = (hash ^ (number >> 32)) * (kPrime * kPrime * kPrime * kPrime);  // Three bytes are zero.
  return static_cast<std::int64_t>(hash) < 0 ? -hash : hash;
}

/// A key such as `user6284781860667377211`, small enough to copy in registers.
class ShortKey {
 public:
  static constexpr std::size_t kMaxDigits = 19;
  static constexpr std::size_t kMaxSize = kKeyPrefix.size() + kMaxDigits;

  std::string_view view() const {
    const std::size_t start = static_cast<unsigned char>(bytes_[0]);
    return {bytes_.data() + start, bytes_.size() - start};
  }

 private:
  friend class KeyNames;

  std::array<char, 1 + kMaxSize> bytes_{};  // The text is at the end; byte 0 says where it starts.
};

/// Gives records the keys that YCSB gives them, for one core.
class KeyNames {
 public:
  KeyNames(bool hashed, std::size_t zero_padding);

  static std::size_t longest(std::size_t zero_padding);

  void name(const Block<std::uint64_t>& records, Block<ShortKey>& keys);

  /// The whole key. It is built in `spare` if its padding is more than a `ShortKey` holds.
  std::string_view pad(const ShortKey& key, std::string& spare) const {
    return extra_zeros_ == 0 ? key.view() : pad_into(key, spare);
  }

 private:
  std::string_view pad_into(const ShortKey& key, std::string& spare) const;

  void split_numbers();
  void spell_tails();
  void assemble(Block<ShortKey>& keys) const;

  bool hashed_;
  std::size_t padding_;
  std::size_t extra_zeros_;

  // Intermediate results of `name`, kept here so that they take no space on a fiber's stack.
  Block<std::uint64_t> numbers_{};
  Block<std::uint16_t> leading_{};    // Each number divided by 10^16.
  Block<std::uint32_t, 2> eights_{};  // The last sixteen digits, in groups of eight,
  Block<std::uint16_t, 4> fours_{};   // in groups of four,
  Block<std::uint16_t, 8> tails_{};   // and as text, two characters per element.
};

}  // namespace pippin::ycsb
