#include <sanitizer/asan_interface.h>

#include <array>
#include <new>

#include <pippin/rpc/wire/exchange.h>

#include "rpc/frame.h"
#include "rpc/regions.h"

namespace pippin::rpc::wire {
namespace {

/// A size class of buffers. There are four for each doubling of the size.
class SizeClass {
 public:
  static constexpr std::size_t kCount = 4 * std::bit_width(2 * kMaxMessageSize);

  static SizeClass of(std::size_t size) {
    const std::size_t last = std::max(size, kCacheLine) - 1;
    const std::size_t doubling = std::bit_width(last) - 1;
    return SizeClass{4 * doubling + (last >> (doubling - 2)) % 4};
  }

  explicit SizeClass(std::size_t index) : index_{index} {}

  std::size_t index() const { return index_; }
  std::size_t capacity() const { return (5 + index_ % 4) << (index_ / 4 - 2); }

  std::byte* allocate() const {
    if (is_region()) return make_region(capacity()).data();
    return static_cast<std::byte*>(::operator new(capacity(), alignment()));
  }

  void free(std::byte* block) const {
    if (is_region()) return free_region(block);
    ::operator delete(block, alignment());
  }

 private:
  bool is_region() const { return capacity() > kLargestSmall; }

  /// A small buffer needs little alignment: a field comes after its length prefix, so its alignment
  /// is less than the size of the message.
  std::align_val_t alignment() const {
    return std::align_val_t{std::min(std::size_t{1} << index_ / 4, kMaxAlignment)};
  }

  std::size_t index_;
};

/// A thread's free blocks, each of which points to the next of its class.
class BlockCache {
 public:
  std::byte* take(SizeClass size) {
    std::byte*& first = first_[size.index()];
    if (first == nullptr) return size.allocate();
    ASAN_UNPOISON_MEMORY_REGION(first, size.capacity());
    bytes_ -= size.capacity();
    return std::exchange(first, peek<std::byte*>(first));
  }

  void give(SizeClass size, std::byte* block) {
    if (bytes_ + size.capacity() > budget_) [[unlikely]] {
      if (!make_room()) return size.free(block);
    }
    put(std::exchange(first_[size.index()], block), block);
    ASAN_POISON_MEMORY_REGION(block + sizeof block, size.capacity() - sizeof block);
    bytes_ += size.capacity();
  }

 private:
  /// Enough to cache the largest request and the largest response.
  static constexpr std::size_t kBudget = 192 * kMiB;

  struct Closer {
    ~Closer() {
      cache.clear();
      cache.budget_ = 0;
      cache.closed_ = true;
    }
    BlockCache& cache;
  };

  // Empties the whole cache when it is over budget, so that blocks of sizes no longer in use do not
  // crowd out the current ones. Returns false once the thread is exiting.
  [[gnu::noinline]] bool make_room() {
    if (closed_) return false;
    thread_local const Closer at_thread_end{*this};
    clear();
    budget_ = kBudget;
    return true;
  }

  void clear() {
    for (std::size_t index = 0; index < first_.size(); ++index) {
      while (first_[index] != nullptr) SizeClass{index}.free(take(SizeClass{index}));
    }
  }

  std::array<std::byte*, SizeClass::kCount> first_{};
  std::size_t bytes_ = 0;
  std::size_t budget_ = 0;
  bool closed_ = false;
};

constinit thread_local BlockCache block_cache;

}  // namespace

MessageBuffer::MessageBuffer(std::size_t size) {
  if (size != 0) bytes_ = {block_cache.take(SizeClass::of(size)), size};
}

void MessageBuffer::release() noexcept {
  block_cache.give(SizeClass::of(bytes_.size()), bytes_.data());
}

}  // namespace pippin::rpc::wire
