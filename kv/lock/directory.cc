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
  bucket_size_ = std::min(size_, kBucketSize);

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

NameWord::Hash LockDirectory::hash_of_name(std::string_view name) const {
  return std::max<NameWord::Hash>(hash_of(name, seed_) >> NameWord::kCountBits, 1);
}

LockDirectory::Window LockDirectory::read_window(NameWord::Hash name) const {
  const std::uint64_t count = size_ / bucket_size_;
  Random choices{name};
  const std::uint64_t first = choices.below(count);
  const std::array buckets{first, (first + 1 + choices.below(count - 1)) % count};

  Window window;
  std::array<LockEntry::Layout, 2 * kBucketSize> copy;
  rdma::Batch batch{connection_};
  for (const std::uint64_t bucket : std::span{buckets}.first(std::min<std::uint64_t>(count, 2))) {
    const rdma::RemoteAddress start = entries_ + bucket * bucket_size_ * sizeof(LockEntry::Layout);
    batch.read(start, std::as_writable_bytes(std::span{copy}.subspan(window.size(), bucket_size_)));
    for (std::size_t i = 0; i < bucket_size_; ++i)
      window.push_back({start + i * sizeof(LockEntry::Layout)});
  }
  batch.wait();
  for (std::size_t i = 0; i < window.size(); ++i) window[i].seen = copy.at(i);
  return window;
}

// Taking the bucket with more idle entries keeps the buckets level, so that a window is hardly ever
// full while the table is half empty.
const LockEntry* LockDirectory::choose_idle(const Window& window) const {
  const auto count_idle = [](auto bucket) {
    return std::ranges::count_if(bucket, &LockEntry::is_idle);
  };
  const std::span<const LockEntry> all{window.data(), window.size()};
  const auto first = all.first(bucket_size_);
  const auto second = all.last(bucket_size_);
  const auto bucket = count_idle(second) > count_idle(first) ? second : first;
  const LockEntry* chosen = nullptr;
  const std::uint64_t start = connection_.core().random().next() % bucket_size_;
  for (std::size_t i = 0; i < bucket_size_; ++i) {
    const LockEntry& entry = bucket[(start + i) % bucket_size_];
    if (entry.is_idle() && (chosen == nullptr || entry.seen.name.hash() == NameWord::kNone))
      chosen = &entry;
  }
  return chosen;
}

bool LockDirectory::rename(LockEntry& entry, NameWord::Hash name) const {
  const NameWord old = entry.seen.name;
  const NameWord next = old.followed_by(name);
  const auto found = std::bit_cast<NameWord>(
      rdma::compare_and_swap(connection_, entry.name(), old.bits(), next.bits()));
  const bool has_won = found.bits() == old.bits();
  entry.seen.name = has_won ? next : found;
  return has_won;
}

std::optional<std::uint64_t> LockDirectory::claim(LockEntry& entry, NameWord::Hash name,
                                                  FunctionRef<void()> release) const {
  // The silent holder may be a stalled claim, which must no longer be able to change the name.
  const LockWord old = entry.seen.word;
  if (!old.is_free() && !rename(entry, entry.seen.name.hash())) return std::nullopt;
  if (rdma::compare_and_swap(connection_, entry.word(), old.bits(), old.claimed().bits()) !=
      old.bits())
    return std::nullopt;
  entry.seen.word = old.claimed();

  // An entry whose word is free must never share its name with another. So after a takeover, or
  // once it has been renamed, the word is freed only if the name can be removed first.
  if (!rename(entry, name)) {
    if (old.is_free()) release();
    return std::nullopt;
  }

  // Of two claims for one name, at least one sees the other.
  const auto is_rival = [&](const LockEntry& other) {
    return other.start != entry.start && other.seen.name.hash() == name;
  };
  if (std::ranges::any_of(read_window(name), is_rival)) {
    if (rename(entry, NameWord::kNone)) release();
    return std::nullopt;
  }
  // Only now is every earlier entry of the name known to have lost it, so its stamp is read anew.
  const auto stamp_of = [](const LockEntry& other) { return other.seen.word.stamp(); };
  return stamp_of(std::ranges::max(read_window(name), {}, stamp_of));
}

void LockDirectory::refuse_name() const {
  fail(Errc::kFull,
       "the lock table, made for {} names that are in use at once, is full; open another with more "
       "LockOptions::names",
       size_ / kEntriesPerName);
}

}  // namespace pippin::kv
