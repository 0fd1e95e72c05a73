#pragma once

#include <algorithm>
#include <array>

#include "base/bytes.h"

namespace pippin::sched {

/// Gathers the prefetches of several fibers, and issues them together. A prefetch that misses the
/// TLB holds up the instructions behind it until its page walk ends, so such misses overlap only
/// with each other, and not with the fibers' work.
class PrefetchQueue {
 public:
  /// Adds the lines of up to 2 KiB. Past that, the hardware prefetcher takes over.
  [[gnu::always_inline]] void add(const std::byte* first, std::size_t length) {
    const std::size_t size = size_;
    lines_[size] = first;
    lines_[size + 1] = first + length - 1;
    size_ = size + 2;
    if (length > kCacheLine || size_ == lines_.size()) [[unlikely]]
      add_inner_lines(first, length);
  }

  std::size_t size() const { return size_; }

  void issue() {
    for (std::size_t i = 0; i < size_; ++i) prefetch(lines_[i]);
    size_ = 0;
  }

 private:
  [[gnu::noinline]] void add_inner_lines(const std::byte* first, std::size_t length) {
    constexpr std::size_t kMost = 2 * kKiB;
    for (std::size_t at = kCacheLine;; at += 2 * kCacheLine) {
      if (size_ == lines_.size()) issue();
      if (at >= std::min(length, kMost)) return;
      lines_[size_++] = first + at;
      lines_[size_++] = first + std::min(at + kCacheLine, length - 1);
    }
  }
  std::size_t size_ = 0;
  std::array<const void*, 128> lines_{};
};

}  // namespace pippin::sched
