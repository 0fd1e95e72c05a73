#pragma once

#include <deque>

#include "kv/format/root.h"
#include "kv/format/slot.h"
#include "kv/format/snapshot_word.h"

namespace pippin::kv {

/// Call before removing the epoch announcement of a client that is gone, because the client may
/// have committed writes that it never reported. Aborts the running snapshot, if any. Parks.
void report_lost_changes(rdma::Connection& connection, const Root& root);

/// Returns a change counter. Two calls return the same number only if nothing was committed between
/// them, except perhaps in the last millisecond or so. Parks.
std::uint64_t mark_changes(rdma::Connection& connection, const Root& root);

/// A core's part in a `Snapshot`. While a snapshot runs, the log tells it which records the core's
/// commits have removed and added. All cores write to one ring on the node. An entry is the
/// record's slot word, with the store in place of the fingerprint, and with the frozen bit set if
/// the record was added. A lock record whose state changes counts as removed in its old state.
///
/// Any fiber may call `note`. The other calls are for the `Reclaimer`'s fiber, and may park.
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

  /// Returns whether the core has committed anything since the last call. If so, read the
  /// `GlobalState` afterwards, and pass it to `report_changes`.
  bool take_changes() { return std::exchange(has_changes_, false); }
  void report_changes(const GlobalState& global_state);

  /// Tracks the node's snapshot word, and returns the phase that the core must be in. Aborts a
  /// snapshot that has kept the gate closed for too long.
  SnapshotWord::Phase follow_snapshot(const GlobalState& global_state);

  /// Reserves positions in the ring for all entries so far, and writes as many as the ring has
  /// space for.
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
  std::size_t unplaced_ = 0;  // How many of the last entries have no position in the ring yet.
  std::deque<Place> places_;
};

}  // namespace pippin::kv
