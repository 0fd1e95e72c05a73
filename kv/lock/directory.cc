#include "kv/lock/directory.h"

#include "base/fail.h"
#include "base/hash.h"
#include "kv/format/root.h"
#include "rdma/batch.h"

namespace pippin::kv {
namespace {

struct DirectoryHeader {
  std::uint64_t format;
  std::uint64_t hash_seed;
  std::uint64_t lease_ms;
  std::array<std::uint64_t, 5> reserved;
};

/// The version covers both the layout of the table and the messages of its queues.
constexpr Format kLockFormat{
    .what = "lock table", .magic = 0x4B4C'4E50'4950, .version = 2};  // "PIPNLK"

constexpr std::uint64_t kEntriesPerName = 2;
constexpr std::uint64_t kBytesPerName = kEntriesPerName * sizeof(LockEntry::Layout);

}  // namespace

LockDirectory::LockDirectory(rdma::Connection& connection, const LockOptions& options)
    : connection_{connection} {
  constexpr std::uint64_t kUsualNames = 1'000'000;
  const std::uint64_t fitting = connection.membership().region_size / 16 / kBytesPerName;
  const std::uint64_t names = options.names != 0 ? options.names : std::min(kUsualNames, fitting);
  const rdma::Extent area = open_area(connection, "locks/" + options.table,
                                      sizeof(DirectoryHeader) + names * kBytesPerName,
                                      "fewer names (LockOptions::names)");
  entries_ = area.start + sizeof(DirectoryHeader);
  size_ = (area.size - sizeof(DirectoryHeader)) / sizeof(LockEntry::Layout);

  check_format(connection, area.start + offsetof(DirectoryHeader, format), kLockFormat);
  seed_ = set_once(connection, area.start + offsetof(DirectoryHeader, hash_seed),
                   connection.core().random().next() | 1);
  check_lease(options.table,
              set_once(connection, area.start + offsetof(DirectoryHeader, lease_ms),
                       static_cast<std::uint64_t>(options.lease.count())),
              options.lease);
}

void check_lease(std::string_view table, std::uint64_t lease_ms, std::chrono::milliseconds own) {
  if (std::cmp_equal(lease_ms, own.count())) return;
  fail(Errc::kIncompatible,
       "the lock table {} has a lease of {} ms, not {}; give that lease, or another table",
       quote(table), lease_ms, own.count());
}

std::uint64_t LockDirectory::hash_of_name(std::string_view name) const {
  return hash_of(name, seed_) | 1;
}

LockEntry LockDirectory::find(std::uint64_t name_hash) const {
  constexpr std::uint64_t kLongestSearch = 256;
  const std::uint64_t first = scale_to(name_hash, size_);
  for (std::uint64_t step = 0; step < std::min(kLongestSearch, size_); ++step) {
    LockEntry entry{entries_ + (first + step) % size_ * sizeof(LockEntry::Layout)};
    rdma::read(connection_, entry.start, mutable_bytes_of(entry.seen));
    // The READ is not atomic, so the words may be from different moments. That is safe, because all
    // but the name are only used as the expected value of a CAS or as hints.
    std::uint64_t& owner = entry.seen.name_hash;
    if (owner == 0) owner = set_once(connection_, entry.start, name_hash);
    if (owner == name_hash) return entry;
  }
  fail(Errc::kFull,
       "the lock table, made for {} names, is full; open another with more LockOptions::names, or "
       "hash your names onto fewer",
       size_ / kEntriesPerName);
}

}  // namespace pippin::kv
