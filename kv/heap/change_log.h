#pragma once

#include <deque>

#include "kv/format/root.h"
#include "kv/format/slot.h"
#include "kv/format/snapshot_word.h"

namespace pippin::kv {

/// Call before the announcement of a client that is gone is removed, since it may have committed
/// what it never reported. It aborts the snapshot, if there is one. Parks.
void report_lost_changes(rdma::Connection& connection, const Root& root);

/// Returns a number that a later call returns again only if nothing has been committed in between,
/// apart from the last millisecond or so. Parks.
std::uint64_t mark_changes(rdma::Connection& connection, const Root& root);

/// A core's part in a `Snapshot`: while one runs, it tells that which records the core's commits
/// have removed and added. The node has one ring for all cores. An entry is the record's slot word,
/// with its store in the place of the fingerprint, and frozen if it was added.
///
/// Any fiber may call `note`. The other calls are for the heap's keeper, and may park.
class ChangeLog {
 public:
  ChangeLog(rdma::Connection& connection, const Root& root)
      : connection_{connection}, root_{root} {}

  /// Call after each commit, under its `Pin`. `store` is as `CatalogEntry::number`.
  [[gnu::always_inline]] void note(std::uint16_t store, SlotWord old, SlotWord next) {
    has_changes_ = true;
    if (is_logging_) [[unlikely]]
      add(store, old, next);
  }

  /// Returns whether there have been any since the last call. Read the notices after that, and give
  /// both to `report_changes`.
  bool take_changes() { return std::exchange(has_changes_, false); }
  void report_changes(const GlobalState& global_state);

  /// Returns the phase that the core is to be in.
  SnapshotWord::Phase follow_snapshot(const GlobalState& global_state);

  /// Takes a place in the ring for all entries so far, and writes those that it has room for.
  void flush(const GlobalState& global_state);

  bool is_done() const { return entries_.empty() && !has_changes_; }
  bool has_backlog() const { return !places_.empty(); }

 private:
  /// Positions in the ring, counted in words since the snapshot began.
  struct Place {
    std::uint64_t start;
    std::uint64_t end;
  };

  void add(std::uint16_t store, SlotWord old, SlotWord next);

  bool has_changes_ = false;
  bool is_logging_ = false;
  rdma::Connection& connection_;
  const Root& root_;
  SnapshotWord followed_;
  Time followed_since_{};
  std::deque<std::uint64_t> entries_;
  std::size_t unplaced_ = 0;  // So many of the last entries.
  std::deque<Place> places_;
};

}  // namespace pippin::kv
