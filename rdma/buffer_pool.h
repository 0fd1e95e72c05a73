#pragma once

#include <array>
#include <bit>
#include <utility>
#include <vector>

#include "base/mapping.h"
#include "rdma/transport.h"

namespace pippin::rdma {

/// One core's memory for long transfers, registered with its transport. The pool grows to its peak
/// usage, and hands out the most recently freed buffer of a size first.
class BufferPool {
 public:
  static constexpr std::size_t kLargestBuffer = 128 * kMiB;

  /// The transport must be destroyed first.
  explicit BufferPool(Transport& transport) : transport_{transport} {}

  /// The bytes that `take` really gives for `size`.
  static std::size_t capacity_for(std::size_t size) { return std::bit_ceil(size); }

  std::byte* take(std::size_t capacity) {
    if (capacity > kLargestBuffer || free_list(capacity) == nullptr) return carve(capacity);
    std::byte*& first = free_list(capacity);
    return std::exchange(first, load<std::byte*>(first));
  }

  void give_back(std::byte* buffer, std::size_t capacity) {
    std::byte* const next = std::exchange(free_list(capacity), buffer);
    std::memcpy(buffer, &next, sizeof next);
  }

  std::size_t registered_bytes() const { return registered_bytes_; }

 private:
  std::byte*& free_list(std::size_t capacity) { return free_[std::countr_zero(capacity)]; }
  std::byte* carve(std::size_t capacity);

  Transport& transport_;
  std::array<std::byte*, std::bit_width(kLargestBuffer)> free_{};
  MutableBytes uncarved_;
  std::vector<Mapping> chunks_;
  std::size_t registered_bytes_ = 0;
};

/// Local memory that a READ or WRITE of any length may use. A short buffer is stored inline, next
/// to the rest of its fiber's state; a longer one comes from the pool.
class Buffer {
 public:
  explicit Buffer(BufferPool& pool) : pool_{pool} { data_ = inline_.data(); }
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer() { release(); }

  /// At least `size` bytes, aligned to 16. What the buffer held is lost.
  MutableBytes prepare(std::size_t size) {
    if (size > capacity_) [[unlikely]]
      grow(size);
    return {data_, size};
  }

  const std::byte* data() const { return data_; }

 private:
  static constexpr std::size_t kInlineSize = 128;
  static_assert(kInlineSize <= kSmallTransfer);

  void grow(std::size_t size) {
    const std::size_t capacity = BufferPool::capacity_for(size);
    std::byte* const larger = pool_.take(capacity);
    release();
    data_ = larger;
    capacity_ = capacity;
  }

  void release() {
    if (capacity_ > kInlineSize) pool_.give_back(data_, capacity_);
  }

  BufferPool& pool_;
  std::size_t capacity_ = kInlineSize;
  std::byte* data_;
  alignas(16) std::array<std::byte, kInlineSize> inline_;
};

}  // namespace pippin::rdma
