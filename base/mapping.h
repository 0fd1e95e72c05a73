#pragma once

#include <cstddef>
#include <functional>
#include <utility>

#include "base/bytes.h"

namespace pippin {

inline constexpr std::size_t kHugePage = 2 * kMiB;

std::size_t page_size();

/// Owns a range of address space. Its pages read as zeros, and cost memory once they are written.
class Mapping {
 public:
  Mapping() = default;

  /// Private memory on small pages.
  static Mapping of_small_pages(std::size_t size);

  /// Sets the NUMA policy of memory that is still untouched.
  using Place = std::function<void(MutableBytes)>;

  /// Private memory on reserved huge pages if the process can have enough, else on transparent ones
  /// if the kernel offers them. `size` is rounded up to whole huge pages.
  static Mapping of_huge_pages(std::size_t size, const Place& place = nullptr);

  /// Private memory on reserved huge pages of `page` bytes, which are all taken at once. Empty if
  /// the machine has too few, or the process's cgroup allows too few.
  static Mapping of_reserved_pages(std::size_t size, std::size_t page = kHugePage,
                                   const Place& place = nullptr);

  enum class Access { kRead, kReadAndWrite };

  /// The first `size` bytes of a file, shared with others who map it.
  static Mapping of_file(int fd, std::size_t size, Access access = Access::kReadAndWrite);

  Mapping(Mapping&& other) noexcept
      : bytes_{std::exchange(other.bytes_, {})}, is_reserved_{other.is_reserved_} {}
  Mapping& operator=(Mapping other) noexcept {
    std::swap(bytes_, other.bytes_);
    std::swap(is_reserved_, other.is_reserved_);
    return *this;
  }
  ~Mapping();

  /// Backs the untouched huge page around `offset` with small pages at first, which the kernel
  /// merges in the background. That spares a short-lived program the zeroing of 2 MiB to use a few
  /// bytes.
  void begin_with_small_pages(std::size_t offset) const;

  /// For private memory: frees these whole pages, which then read as zeros. Does nothing for
  /// reserved huge pages, since touching a freed one again might raise SIGBUS.
  void release(std::size_t offset, std::size_t size) const;

  /// Replaces the whole mapping with private, zeroed memory. Safe in a signal handler.
  void detach() const noexcept;

  MutableBytes bytes() const { return bytes_; }
  std::byte* data() const { return bytes_.data(); }
  std::size_t size() const { return bytes_.size(); }

 private:
  explicit Mapping(MutableBytes bytes) : bytes_{bytes} {}

  MutableBytes bytes_;
  bool is_reserved_ = false;
};

}  // namespace pippin
