#include "kv/txn/commit_stamps.h"

#include <bit>

#include "base/random.h"

namespace pippin::kv {
namespace {

using namespace std::chrono_literals;

/// Returns what `work` returns, or nothing if it throws an `Error`.
template <class Work>
auto unless_failing(Work work) -> decltype(work()) {
  try {
    return work();
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

// An entry is needed only for a few round trips, so a small table is enough.
bool CommitStamps::open_table() {
  const Time now = connection_.core().now();
  if (table_.size == 0 && now >= next_try_to_open_) {
    next_try_to_open_ = now + 1s;
    const std::uint64_t region = std::bit_floor(connection_.membership().region_size);
    table_ = open_area(connection_, "kv/commit-stamps", std::min(region / 1024, kMiB));
  }
  return table_.size != 0;
}

rdma::RemoteAddress CommitStamps::place_of(std::uint64_t id) const {
  return table_.start + scale_to(id, table_.size / sizeof(StampEntry)) * sizeof(StampEntry);
}

std::optional<CommitStamps::Stamp> CommitStamps::draw() {
  constexpr unsigned kCommitsPerLook = 8;
  const Time now = connection_.core().now();
  if (now >= wanted_until_ && ++skipped_ % kCommitsPerLook != 0) return std::nullopt;
  return unless_failing([&]() -> std::optional<Stamp> {
    const Stamp stamp = rdma::read_word(connection_, root_.read_moment());
    if (std::exchange(last_seen_, stamp) != stamp) wanted_until_ = now + kMemory;
    return now < wanted_until_ && open_table() ? std::optional{stamp} : std::nullopt;
  });
}

void CommitStamps::write(rdma::Batch& batch, std::span<const StampEntry> entries) const {
  for (const StampEntry& entry : entries) batch.write(place_of(entry.id()), bytes_of(entry));
}

std::optional<CommitStamps::Stamp> CommitStamps::begin_read() {
  wanted_until_ = connection_.core().now() + kMemory;
  return unless_failing([this]() -> std::optional<Stamp> {
    if (!open_table()) return std::nullopt;
    return rdma::fetch_and_add(connection_, root_.read_moment(), 1);
  });
}

std::optional<StampEntry> CommitStamps::find(const Key& key, std::uint64_t version) const {
  return unless_failing([&]() -> std::optional<StampEntry> {
    StampEntry entry;
    rdma::read(connection_, place_of(StampEntry::id_of(key, version)), mutable_bytes_of(entry));
    return entry.describes(key, version) ? std::optional{entry} : std::nullopt;
  });
}

}  // namespace pippin::kv
