#include "base/mapping.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>

#include <pippin/size.h>

#include "base/fail.h"

namespace pippin {
namespace {

constexpr int kReadWrite = PROT_READ | PROT_WRITE;
constexpr int kPrivate = MAP_PRIVATE | MAP_ANONYMOUS;

MutableBytes map(std::size_t size, int flags, int fd = -1, int protection = kReadWrite) {
  void* const address = ::mmap(nullptr, size, protection, flags, fd, 0);
  if (address == MAP_FAILED) {
    fail(Errc::kUnavailable,
         "cannot map {}: {}; ask for less, or raise ulimit -v, vm.max_map_count or "
         "vm.overcommit_memory",
         format_size(size), describe_errno(errno));
  }
  return {static_cast<std::byte*>(address), size};
}

void unmap(MutableBytes bytes) {
  if (!bytes.empty()) ::munmap(bytes.data(), bytes.size());
}

}  // namespace

std::size_t page_size() { return static_cast<std::size_t>(::getpagesize()); }

Mapping Mapping::of_small_pages(std::size_t size) {
  const MutableBytes bytes = map(size, kPrivate | MAP_NORESERVE);
  ::madvise(bytes.data(), bytes.size(), MADV_NOHUGEPAGE);
  return Mapping{bytes};
}

Mapping Mapping::of_reserved_pages(std::size_t size, std::size_t page, const Place& place) {
  size = round_up(size, page);
  const int reserved = MAP_HUGETLB | (std::countr_zero(page) << MAP_HUGE_SHIFT);
  void* const address = ::mmap(nullptr, size, kReadWrite, kPrivate | reserved, -1, 0);
  if (address == MAP_FAILED) return {};
  Mapping mapping{{static_cast<std::byte*>(address), size}};
  mapping.is_reserved_ = true;
  if (place != nullptr) place(mapping.bytes());
  // A cgroup's limit applies only when a page is first touched, and then kills the process with
  // SIGBUS. Populating the pages here gives an error instead. Before Linux 5.14 the call always
  // fails, so reserved pages go unused there: such a kernel has no safe way to check.
  constexpr int kPopulateWrite = 23;  // MADV_POPULATE_WRITE, which older headers lack.
  return ::madvise(address, size, kPopulateWrite) == 0 ? std::move(mapping) : Mapping{};
}

Mapping Mapping::of_huge_pages(std::size_t size, const Place& place) {
  size = round_up(size, kHugePage);
  if (Mapping reserved = of_reserved_pages(size, kHugePage, place); reserved.size() != 0) {
    return reserved;
  }

  const MutableBytes padded = map(size + kHugePage, kPrivate | MAP_NORESERVE);
  const auto start = reinterpret_cast<std::uintptr_t>(padded.data());
  const std::size_t lead = round_up(start, kHugePage) - start;
  unmap(padded.first(lead));
  unmap(padded.subspan(lead + size));
  ::madvise(padded.data() + lead, size, MADV_HUGEPAGE);
  if (place != nullptr) place(padded.subspan(lead, size));
  return Mapping{padded.subspan(lead, size)};
}

Mapping Mapping::of_file(int fd, std::size_t size, Access access) {
  return Mapping{map(size, MAP_SHARED, fd, access == Access::kRead ? PROT_READ : kReadWrite)};
}

void Mapping::begin_with_small_pages(std::size_t offset) const {
  std::byte* const page = data() + round_down(offset, kHugePage);
  ::madvise(page, kHugePage, MADV_NOHUGEPAGE);
  *static_cast<volatile std::byte*>(data() + offset) = {};
  ::madvise(page, kHugePage, MADV_HUGEPAGE);
}

void Mapping::release(std::size_t offset, std::size_t size) const {
  if (!is_reserved_) ::madvise(data() + offset, size, MADV_DONTNEED);
}

void Mapping::detach() const noexcept {
  if (::mmap(data(), size(), kReadWrite, kPrivate | MAP_NORESERVE | MAP_FIXED, -1, 0) == MAP_FAILED)
    std::abort();  // The process would go on writing to memory that is no longer its own.
}

Mapping::~Mapping() { unmap(bytes_); }

}  // namespace pippin
