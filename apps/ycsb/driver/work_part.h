#pragma once

#include <algorithm>
#include <cstdint>

namespace pippin::ycsb {

/// The numbers from `first` up to, but not including, `last`.
struct Interval {
  std::uint64_t first = 0;
  std::uint64_t last = 0;

  std::uint64_t size() const { return last - first; }
};

/// One of `count` processes or cores that divide some work.
struct WorkPart {
  unsigned index = 0;
  unsigned count = 1;

  /// The part of `whole` that belongs to `index`. The sizes of the parts differ by at most one.
  Interval of(Interval whole) const {
    const auto boundary = [&](std::uint64_t part) {
      return whole.first + part * (whole.size() / count) + std::min(part, whole.size() % count);
    };
    return {boundary(index), boundary(index + 1)};
  }
};

}  // namespace pippin::ycsb
