#include "kv/heap/change_log.h"

#include "rdma/batch.h"

namespace pippin::kv {
namespace {

using Phase = SnapshotWord::Phase;

bool is_content(SlotWord word) {
  return word.chunk() && (word.has_value() || word.is_lock_record());
}

/// Returns the snapshot word as it is after the CAS.
SnapshotWord try_to_abort(rdma::Connection& connection, const Root& root, SnapshotWord seen) {
  const SnapshotWord aborted = seen.in(Phase::kNone);
  const SnapshotWord found{
      rdma::compare_and_swap(connection, root.snapshot(), seen.bits(), aborted.bits())};
  return found == seen ? aborted : found;
}

}  // namespace

void report_lost_changes(rdma::Connection& connection, const Root& root) {
  rdma::fetch_and_add(connection, root.changes(), 2);
  SnapshotWord word{rdma::read_word(connection, root.snapshot())};
  while (word.phase() >= Phase::kGated) word = try_to_abort(connection, root, word);
}

std::uint64_t mark_changes(rdma::Connection& connection, const Root& root) {
  for (std::uint64_t count = rdma::read_word(connection, root.changes());;) {
    if (count % 2 == 0) return count;
    const std::uint64_t found =
        rdma::compare_and_swap(connection, root.changes(), count, count + 1);
    count = found == count ? count + 1 : found;
  }
}

void ChangeLog::add(std::uint16_t store, SlotWord old, SlotWord next) {
  const auto place = static_cast<std::uint8_t>(store - 1);
  const std::size_t before = entries_.size();
  if (is_content(old)) entries_.push_back(old.with_fingerprint(place).bits());
  if (is_content(next)) entries_.push_back(next.with_fingerprint(place).frozen().bits());
  unplaced_ += entries_.size() - before;
}

void ChangeLog::report_changes(const GlobalState& global_state) {
  if (global_state.changes % 2 == 0) rdma::fetch_and_add(connection_, root_.changes(), 1);
}

Phase ChangeLog::follow_snapshot(const GlobalState& global_state) {
  SnapshotWord word{global_state.snapshot};
  const Time now = connection_.core().now();
  if (word == followed_ && word.phase() == Phase::kGated && now - followed_since_ >= word.timeout())
    word = try_to_abort(connection_, root_, word);
  if (std::exchange(followed_, word) != word) {
    followed_since_ = now;
    is_logging_ = word.phase() == Phase::kLogging;
    entries_.clear();
    places_.clear();
    unplaced_ = 0;
  }
  return word.phase();
}

void ChangeLog::flush(const GlobalState& global_state) {
  constexpr std::uint64_t kWord = sizeof(std::uint64_t);
  constexpr std::uint64_t kMostAtOnce = 64 * kKiB / kWord;
  if (const std::size_t count = std::exchange(unplaced_, 0)) {
    const std::uint64_t start = rdma::fetch_and_add(connection_, root_.log_tail(), count);
    places_.push_back({start, start + count});
  }
  const rdma::Extent ring = root_.change_log();
  const std::uint64_t size = ring.size / kWord;
  while (!places_.empty() && places_.front().start < global_state.log_head + size) {
    auto& [start, end] = places_.front();
    const std::uint64_t count = std::min(
        {end - start, global_state.log_head + size - start, size - start % size, kMostAtOnce});
    rdma::Buffer buffer{connection_.buffers()};
    const MutableBytes piece = buffer.prepare(count * kWord);
    std::copy_n(entries_.begin(), count, reinterpret_cast<std::uint64_t*>(piece.data()));
    rdma::Batch batch{connection_};
    batch.write(ring.start + start % size * kWord, piece);
    // Wait until the WRITE has landed. Otherwise it could land during the next snapshot.
    batch.wait_until_visible();
    entries_.erase(entries_.begin(), entries_.begin() + static_cast<std::ptrdiff_t>(count));
    start += count;
    if (start == end) places_.pop_front();
  }
}

}  // namespace pippin::kv
