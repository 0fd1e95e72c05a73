#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <unordered_map>
#include <vector>

namespace pippin::runtime {

/// The ranks of the most popular keys, by their hashes. A set is immutable, so all cores share one.
/// It keeps only part of each hash, so in rare cases it takes a cold key for a hot key.
class HotSet {
 public:
  static constexpr unsigned kMostKeys = 10'000;

  /// `ranked` holds the hashes of the keys, the hottest first.
  explicit HotSet(std::span<const std::uint64_t> ranked = {});

  /// Returns `kMostKeys` for a key that is not in the set.
  unsigned rank_of(std::uint64_t hash) const {
    for (std::size_t place = hash % kPlaces; entries_[place] != 0; place = (place + 1) % kPlaces) {
      if (entries_[place] / kPlaces == tag_of(hash)) return entries_[place] % kPlaces - 1;
    }
    return kMostKeys;
  }

 private:
  static constexpr std::uint32_t kPlaces = 1 << 14;

  static std::uint32_t tag_of(std::uint64_t hash) { return static_cast<std::uint32_t>(hash >> 46); }

  // Each is `tag * kPlaces + rank + 1`, or 0 if empty.
  std::array<std::uint32_t, kPlaces> entries_{};
};

/// Finds the most popular keys of a stream in fixed memory: a count-min sketch estimates how often
/// each key has occurred, and a heap keeps the keys with the highest estimates.
class Popularity {
 public:
  void add(std::uint64_t hash);

  /// Halves every count, so that newly popular keys can displace keys that have cooled.
  void fade();

  /// The hashes of up to `HotSet::kMostKeys` keys, the hottest first.
  std::vector<std::uint64_t> ranked() const;

 private:
  static constexpr std::size_t kRows = 4;
  static constexpr std::size_t kColumns = 1 << 16;

  struct Leader {
    std::uint32_t count;
    std::uint64_t hash;
  };

  std::uint32_t count_in_sketch(std::uint64_t hash);
  void settle(std::size_t place, Leader leader);

  std::vector<std::uint32_t> sketch_ = std::vector<std::uint32_t>(kRows * kColumns);
  std::vector<Leader> heap_;  // The least count is at its top.
  std::unordered_map<std::uint64_t, std::size_t> places_;
};

}  // namespace pippin::runtime
