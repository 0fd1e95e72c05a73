#pragma once

#include <array>
#include <string_view>

#include "base/random.h"

namespace pippin::bench {

/// A key of 16 letters from `a` to `p`. Distinct numbers give distinct keys, in a random order.
class HexKey {
 public:
  static constexpr std::size_t kSize = 16;

  HexKey() = default;
  explicit HexKey(std::uint64_t number) {
    constexpr std::uint64_t kLowNibbles = 0x0f0f'0f0f'0f0f'0f0f;
    constexpr std::uint64_t kAllA = 0x6161'6161'6161'6161;
    const std::uint64_t bits = Random{number}.next();  // A bijection.
    words_ = {(bits & kLowNibbles) + kAllA, (bits >> 4 & kLowNibbles) + kAllA};
  }

  std::string_view view() const { return {reinterpret_cast<const char*>(words_.data()), kSize}; }

 private:
  std::array<std::uint64_t, 2> words_{};
};

}  // namespace pippin::bench
