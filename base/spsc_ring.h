#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "base/bytes.h"

namespace pippin {

/// A bounded queue from one producer to one consumer, which may be different threads or processes.
/// Items are filled and read in place. All zeros is an empty ring.
template <class T, std::size_t kCapacity>
class SpscRing {
 public:
  /// For the producer: the item to fill next, or null if the ring is full.
  T* vacancy() {
    const std::uint64_t tail = tail_.load(std::memory_order_relaxed);
    if (tail - known_head_ >= kCapacity) known_head_ = head_.load(std::memory_order_acquire);
    return tail - known_head_ < kCapacity ? &items_[tail % kCapacity] : nullptr;
  }

  /// For the producer: publishes the item that `vacancy` returned.
  void push() { tail_.store(tail_.load(std::memory_order_relaxed) + 1, std::memory_order_release); }

  /// For the consumer: the oldest item, or null if the ring is empty.
  T* front() {
    const std::uint64_t head = head_.load(std::memory_order_relaxed);
    return head != tail_.load(std::memory_order_acquire) ? &items_[head % kCapacity] : nullptr;
  }

  /// For the consumer: frees the item that `front` returned.
  void pop() { head_.store(head_.load(std::memory_order_relaxed) + 1, std::memory_order_release); }

 private:
  alignas(kCacheLine) std::atomic<std::uint64_t> tail_ = 0;
  std::uint64_t known_head_ = 0;
  alignas(kCacheLine) std::atomic<std::uint64_t> head_ = 0;
  alignas(kCacheLine) std::array<T, kCapacity> items_;
};

}  // namespace pippin
