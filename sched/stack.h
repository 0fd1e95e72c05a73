#pragma once

#include <cstddef>
#include <vector>

#include "base/bytes.h"
#include "base/mapping.h"

namespace pippin::sched {

/// A fiber's stack, growing down from `top` to `bottom`. Below it lies a gap that belongs to
/// nobody. The gap is a guard where the kernel allows; otherwise its zeros serve as a canary.
struct Stack {
  static constexpr std::size_t kGapSize = 64 * kKiB;

  std::byte* top = nullptr;
  std::byte* bottom = nullptr;
  /// The start of the nearest guard below, which may belong to another stack.
  std::byte* floor = nullptr;

  bool has_guard() const { return floor == bottom - kGapSize; }

  /// Whether a fault at `address` means that this stack's fiber ran past its end.
  bool is_overflow(const void* address) const { return address >= floor && address < bottom; }

  /// Whether anything was written just below the stack. Only for a stack without a guard.
  bool canary_is_dead() const;
};

enum class Guards {
  kWherePossible,
  kCanariesOnly,  ///< Behaves like an old kernel that has run out of mappings.
};

/// Throws `Errc::kInvalidArgument` if no stack may have this size.
void check_stack_size(std::size_t stack_size);

/// Carves stacks out of large mappings, which stay until the allocator is destroyed.
class StackAllocator {
 public:
  StackAllocator(std::size_t stack_size, Guards guards);
  StackAllocator(const StackAllocator&) = delete;
  StackAllocator& operator=(const StackAllocator&) = delete;
  ~StackAllocator();

  Stack allocate();

 private:
  bool try_guard(std::byte* gap, bool essential);

  std::size_t stride_;
  Guards guards_;
  std::vector<Mapping> slabs_;
  std::size_t allocated_ = 0;
  std::byte* floor_ = nullptr;
  long protected_gaps_ = 0;
};

}  // namespace pippin::sched
