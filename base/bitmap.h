#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <span>
#include <vector>

#include "base/bytes.h"

namespace pippin {

/// A bitmap that is set and searched by ranges, and whose words may be copied as bytes.
class Bitmap {
 public:
  Bitmap() = default;

  /// All clear. The size is rounded up to whole words.
  explicit Bitmap(std::size_t size) : words_(divide_up(size, kWordBits)) {}

  std::size_t size() const { return words_.size() * kWordBits; }
  MutableBytes bytes() { return std::as_writable_bytes(std::span{words_}); }
  Bytes bytes() const { return std::as_bytes(std::span{words_}); }

  bool test(std::size_t bit) const { return (words_[bit / kWordBits] >> bit % kWordBits & 1) != 0; }

  void set(std::size_t first, std::size_t end) {
    while (first < end) {
      const std::size_t count = std::min(end - first, kWordBits - first % kWordBits);
      words_[first / kWordBits] |= ~std::uint64_t{0} >> (kWordBits - count) << first % kWordBits;
      first += count;
    }
  }

  void clear(std::size_t bit) { words_[bit / kWordBits] &= ~(std::uint64_t{1} << bit % kWordBits); }

  /// The first bit from `from` on that has this value, or `size()`.
  std::size_t find(bool value, std::size_t from) const {
    for (; from < size(); from = round_down(from, kWordBits) + kWordBits) {
      const std::uint64_t word = words_[from / kWordBits];
      const std::uint64_t rest = (value ? word : ~word) >> from % kWordBits;
      if (rest != 0) return from + static_cast<std::size_t>(std::countr_zero(rest));
    }
    return size();
  }

  /// Calls `visit(first, end)` for each maximal range of clear bits.
  template <class Visit>
  void for_each_gap(Visit visit) const {
    for (std::size_t first = find(false, 0); first != size();) {
      const std::size_t end = find(true, first);
      visit(first, end);
      first = find(false, end);
    }
  }

 private:
  static constexpr std::size_t kWordBits = 64;

  std::vector<std::uint64_t> words_;
};

}  // namespace pippin
