#pragma once

#include <bit>
#include <cstddef>
#include <vector>

namespace pippin::sched {

struct FiberState;

/// Fibers in order of arrival. An array rather than a list, so that the scheduler can see who comes
/// soon, and prefetch.
class RunQueue {
 public:
  /// Makes room for `fibers`, so that `push` never has to check.
  void reserve(std::size_t fibers) {
    if (fibers <= ring_.size()) return;
    std::vector<FiberState*> larger(std::bit_ceil(fibers));
    const std::size_t count = size();
    for (std::size_t i = 0; i < count; ++i) larger[i] = &pop();
    ring_.swap(larger);
    mask_ = ring_.size() - 1;
    head_ = 0;
    tail_ = count;
  }

  bool empty() const { return head_ == tail_; }
  std::size_t size() const { return tail_ - head_; }

  void push(FiberState& fiber) { ring_[tail_++ & mask_] = &fiber; }
  FiberState& pop() { return *ring_[head_++ & mask_]; }
  const FiberState& peek(std::size_t ahead) const { return *ring_[(head_ + ahead) & mask_]; }

 private:
  std::vector<FiberState*> ring_;
  std::size_t mask_ = 0;
  std::size_t head_ = 0;
  std::size_t tail_ = 0;
};

}  // namespace pippin::sched
