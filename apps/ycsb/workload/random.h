#pragma once

#include <cstdint>
#include <random>

namespace pippin::ycsb {

/// The upper half of the 128-bit product.
constexpr std::uint64_t multiply_high(std::uint64_t a, std::uint64_t b) {
  return static_cast<std::uint64_t>((static_cast<__uint128_t>(a) * b) >> 64);
}

/// Wang Yi's wyrand: one multiplication per draw, and no draw depends on the previous draw's
/// multiplication. A loop that works on a local copy of the generator keeps the state in a
/// register.
class Random {
 public:
  explicit Random(std::uint64_t seed) : state_{seed} {}

  std::uint64_t bits() {
    state_ += 0xA0761D6478BD642F;
    const __uint128_t product = static_cast<__uint128_t>(state_) * (state_ ^ 0xE7037ED1A0B428DB);
    return static_cast<std::uint64_t>(product >> 64) ^ static_cast<std::uint64_t>(product);
  }

  std::uint64_t below(std::uint64_t limit) { return multiply_high(bits(), limit); }

  /// At least 0, and less than 1.
  double fraction() { return static_cast<double>(bits() >> 11) * 0x1p-53; }

 private:
  std::uint64_t state_;
};

/// A number that no other process or run has, and that is not zero.
inline std::uint64_t fresh_seed() {
  std::random_device device;
  return std::uniform_int_distribution<std::uint64_t>{1}(device);
}

}  // namespace pippin::ycsb
