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

std::size_t page_size() {
  static const auto kSize = static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
  return kSize;
}

Mapping Mapping::of_small_pages(std::size_t size) {
  const MutableBytes bytes = map(size, kPrivate | MAP_NORESERVE);
  ::madvise(bytes.data(), bytes.size(), MADV_NOHUGEPAGE);
  return Mapping{bytes};
}

Mapping Mapping::of_huge_pages(std::size_t size) {
  size = round_up(size, kHugePage);
  // Without MAP_NORESERVE this succeeds only if every page is set aside, so no SIGBUS can follow.
  constexpr int kReserved = MAP_HUGETLB | (std::countr_zero(kHugePage) << MAP_HUGE_SHIFT);
  void* const reserved = ::mmap(nullptr, size, kReadWrite, kPrivate | kReserved, -1, 0);
  if (reserved != MAP_FAILED) return Mapping{{static_cast<std::byte*>(reserved), size}};

  const MutableBytes padded = map(size + kHugePage, kPrivate | MAP_NORESERVE);
  const auto start = reinterpret_cast<std::uintptr_t>(padded.data());
  const std::size_t lead = round_up(start, kHugePage) - start;
  unmap(padded.first(lead));
  unmap(padded.subspan(lead + size));
  ::madvise(padded.data() + lead, size, MADV_HUGEPAGE);
  return Mapping{padded.subspan(lead, size)};
}

Mapping Mapping::of_file(int fd, std::size_t size, Access access) {
  return Mapping{map(size, MAP_SHARED, fd, access == Access::kRead ? PROT_READ : kReadWrite)};
}

Mapping::~Mapping() { unmap(bytes_); }

}  // namespace pippin
