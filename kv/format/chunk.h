#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "rdma/verb.h"

namespace pippin::kv {

/// A size that the heap hands out, in one byte: every multiple of 16 bytes to 512, then 16 sizes
/// per doubling, so that at most 6% is wasted; past 512 KiB, 8 per doubling.
class SizeClass {
 public:
  static constexpr std::size_t kCount = 256;
  static constexpr std::size_t kUnit = 16;

  constexpr explicit SizeClass(std::size_t index) : index_{static_cast<std::uint8_t>(index)} {}

  /// The smallest class of at least `bytes`. `bytes` must be from 1 to the size of the last class.
  static constexpr SizeClass at_least(std::size_t bytes) {
    return SizeClass{within(bytes - 1).index() + 1};
  }

  /// The largest class of at most `bytes`.
  static constexpr SizeClass within(std::size_t bytes) {
    const std::size_t units = bytes / kUnit;
    const std::size_t shift = std::bit_width(units / kPerDoubling | 1) - 1;
    const std::size_t fine = shift * kPerDoubling + (units >> shift);
    if (fine <= kLastFine) [[likely]]
      return SizeClass{fine};
    return SizeClass{std::min((fine + kLastFine) / 2, kCount - 1)};
  }

  constexpr std::size_t index() const { return index_; }

  constexpr std::size_t bytes() const {
    if (index_ < 2 * kPerDoubling) [[likely]]
      return index_ * kUnit;
    const std::size_t fine = index_ <= kLastFine ? index_ : std::size_t{2} * index_ - kLastFine;
    return ((kPerDoubling + fine % kPerDoubling) << (fine / kPerDoubling - 1)) * kUnit;
  }

  bool operator==(const SizeClass&) const = default;

 private:
  static constexpr std::size_t kPerDoubling = 16;
  static constexpr std::size_t kLastFine = 192;

  std::uint8_t index_;
};

/// A piece of the heap, or none. From the lowest bit: 8 of size class, 40 of address in 16-byte
/// units, and the *parity*, which flips each time the chunk is reclaimed. So a slot word from a
/// chunk's last use never equals one from its next: see `AddressCache`.
class Chunk {
 public:
  static constexpr unsigned kBits = 49;

  constexpr Chunk() = default;
  constexpr explicit Chunk(std::uint64_t bits) : bits_{bits} {}
  constexpr Chunk(rdma::RemoteAddress address, SizeClass size_class)
      : bits_{address.offset / SizeClass::kUnit << 8 | size_class.index()} {}

  explicit operator bool() const { return bits_ != 0; }
  std::uint64_t bits() const { return bits_; }
  rdma::RemoteAddress address() const { return {(bits_ % kParity >> 8) * SizeClass::kUnit}; }
  SizeClass size_class() const { return SizeClass{bits_ % SizeClass::kCount}; }
  std::size_t size() const { return size_class().bytes(); }
  rdma::Extent extent() const { return {address(), size()}; }
  Chunk for_next_use() const { return Chunk{bits_ ^ kParity}; }

  bool operator==(const Chunk&) const = default;

 private:
  static constexpr std::uint64_t kParity = std::uint64_t{1} << (kBits - 1);

  std::uint64_t bits_ = 0;
};

}  // namespace pippin::kv
