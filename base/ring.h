#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <memory>

namespace pippin {

/// A FIFO queue in a circular array, for one thread. Unlike a list, it lets the caller peek ahead,
/// for prefetching.
template <class T>
class Ring {
 public:
  /// Ensures capacity for `items`. `push` does not check the capacity.
  [[gnu::noinline]] void reserve(std::size_t items) {
    if (items <= capacity()) return;
    auto larger = std::make_unique<T[]>(std::bit_ceil(items));  // NOLINT(*-avoid-c-arrays)
    const std::size_t count = size();
    for (std::size_t i = 0; i < count; ++i) larger[i] = pop();
    items_ = std::move(larger);
    mask_ = std::bit_ceil(items) - 1;
    head_ = 0;
    tail_ = count;
  }

  bool empty() const { return head_ == tail_; }
  std::size_t size() const { return tail_ - head_; }

  [[gnu::always_inline]] void push(T item) { items_[tail_++ & mask_] = item; }

  [[gnu::always_inline]] void push_or_grow(T item) {
    if (size() == capacity()) [[unlikely]]
      reserve(size() + 1);
    push(item);
  }

  [[gnu::always_inline]] T pop() { return items_[head_++ & mask_]; }
  const T& front() const { return peek(0); }
  void swap_to_front(std::size_t ahead) {
    std::swap(items_[head_ & mask_], items_[(head_ + ahead) & mask_]);
  }
  const T& peek(std::size_t ahead) const { return items_[(head_ + ahead) & mask_]; }

 private:
  std::size_t capacity() const { return mask_ + 1; }

  std::unique_ptr<T[]> items_;  // NOLINT(*-avoid-c-arrays)
  std::size_t mask_ = SIZE_MAX;
  std::size_t head_ = 0;
  std::size_t tail_ = 0;
};

}  // namespace pippin
