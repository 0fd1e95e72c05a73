#include "sched/stack.h"

#include <sys/mman.h>

#include <atomic>
#include <fstream>

#include <pippin/size.h>

#include "base/fail.h"
#include "base/fork_guard.h"
#include "base/sanitizers.h"

#ifdef PIPPIN_ASAN
#include <sanitizer/asan_interface.h>
#endif

namespace pippin::sched {
namespace {

constexpr std::size_t kSmallestStack = 32 * kKiB;
constexpr std::size_t kLargestStack = 64 * kMiB;
constexpr std::size_t kStacksPerSlab = 256;

/// The canary is this large because a frame leaves its unused buffers unwritten, such as the 500
/// bytes that fmt formats a number in. An overflow could skip a smaller canary.
constexpr std::size_t kCanarySize = kKiB;

// Stack tops are staggered over this many cache lines. If all had the same offset in their pages,
// they would compete for the same few sets of the L1 cache.
constexpr std::size_t kColours = 32;

// MADV_GUARD_INSTALL of Linux 6.13: a guard in the page table, which costs no mapping.
constexpr int kInstallGuard = 102;

/// How many more gaps the process may guard with `mprotect`. Each guard costs two mappings, and
/// half of the kernel's limit on mappings is left to the rest of the program.
std::atomic<long>& protectable_gaps() {
  return once([] {
    long mappings = 65'530;
    std::ifstream{"/proc/sys/vm/max_map_count"} >> mappings;
    return std::atomic<long>{mappings / 4};
  });
}

std::size_t stride_for(std::size_t stack_size) {
  check_stack_size(stack_size);
  // An odd number of pages spreads the stacks over all sets of the TLB.
  return (divide_up(Stack::kGapSize + stack_size + page_size(), page_size()) | 1) * page_size();
}

}  // namespace

void check_stack_size(std::size_t stack_size) {
  if (stack_size >= kSmallestStack && stack_size <= kLargestStack) return;
  fail(Errc::kInvalidArgument, "a stack of {} is out of range; set stack_size from {} to {}",
       format_size(stack_size), format_size(kSmallestStack), format_size(kLargestStack));
}

[[gnu::no_sanitize_address, gnu::no_sanitize_thread]] bool Stack::canary_is_dead() const {
  const auto* const words = reinterpret_cast<const std::uint64_t*>(bottom - kCanarySize);
  std::uint64_t written = 0;
  for (std::size_t i = 0; i < kCanarySize / sizeof *words; ++i) written |= words[i];
  return written != 0;
}

StackAllocator::StackAllocator(std::size_t stack_size, Guards guards)
    : stride_{stride_for(stack_size)}, guards_{guards} {}

StackAllocator::~StackAllocator() {
  if (protected_gaps_ != 0) protectable_gaps() += protected_gaps_;
#ifdef PIPPIN_ASAN
  // A pooled fiber's outermost frames never return, so their red zones would outlive the mapping.
  for (std::size_t i = 0; i < allocated_; ++i) {
    std::byte* const end = slabs_[i / kStacksPerSlab].data() + (i % kStacksPerSlab + 1) * stride_;
    ASAN_UNPOISON_MEMORY_REGION(end - kSmallestStack, kSmallestStack);
  }
#endif
}

Stack StackAllocator::allocate() {
  const std::size_t index = allocated_ % kStacksPerSlab;
  if (index == 0) slabs_.push_back(Mapping::of_small_pages(kStacksPerSlab * stride_));
  std::byte* const gap = slabs_.back().data() + index * stride_;
  // A slab's lowest gap always gets a guard, so that a runaway fiber cannot leave the slab.
  if (try_guard(gap, index == 0) || index == 0) floor_ = gap;
  const std::size_t colour = allocated_++ % kColours * kCacheLine;
  return {.top = gap + stride_ - colour, .bottom = gap + Stack::kGapSize, .floor = floor_};
}

bool StackAllocator::try_guard(std::byte* gap, bool essential) {
  if (guards_ == Guards::kCanariesOnly && !essential) return false;
  if (::madvise(gap, Stack::kGapSize, kInstallGuard) == 0) return true;
  if (protectable_gaps() <= 0 && !essential) return false;
  if (::mprotect(gap, Stack::kGapSize, PROT_NONE) != 0) return false;
  --protectable_gaps();
  ++protected_gaps_;
  return true;
}

}  // namespace pippin::sched
