#pragma once

#include <cstdint>

namespace pippin {

/// Maps a random word to `[0, bound)` without dividing.
constexpr std::uint64_t scale_to(std::uint64_t word, std::uint64_t bound) {
  return static_cast<std::uint64_t>((static_cast<__uint128_t>(word) * bound) >> 64);
}

/// A small, seeded generator (SplitMix64) whose sequence is the same on every platform. Not for
/// secrets.
class Random {
 public:
  explicit Random(std::uint64_t seed) : state_{seed} {}

  std::uint64_t next() {
    std::uint64_t mixed = state_ += 0x9e3779b97f4a7c15;
    mixed = (mixed ^ (mixed >> 30)) * 0xbf58476d1ce4e5b9;
    mixed = (mixed ^ (mixed >> 27)) * 0x94d049bb133111eb;
    return mixed ^ (mixed >> 31);
  }

  std::uint64_t below(std::uint64_t bound) { return scale_to(next(), bound); }

 private:
  std::uint64_t state_;
};

/// An unpredictable word from the kernel.
std::uint64_t entropy();

}  // namespace pippin
