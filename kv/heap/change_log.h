#pragma once

#include <deque>

#include "kv/index/slot.h"
#include "kv/root.h"

namespace pippin::kv {

/// The state of a node's snapshot. From the lowest bit: 2 of phase, 3 of patience, 27 that tell one
/// try from the next, and the client that takes it.
class SnapshotWord {
 public:
  enum class Phase : std::uint8_t {
    kNone,
    kPreparing,  ///< Cores make their rounds often, so that the next phase is short.
    kGated,      ///< No operation begins.
    kLogging,
  };

  static constexpr unsigned kMostDoublings = 5;

  constexpr explicit SnapshotWord(std::uint64_t bits = 0) : bits_{bits} {}

  std::uint64_t bits() const { return bits_; }
  Phase phase() const { return static_cast<Phase>(bits_ % 4); }
  rdma::ClientId owner() const {
    return std::bit_cast<rdma::ClientId>(static_cast<std::uint32_t>(bits_ >> 32));
  }

  /// How long a core keeps its gate closed, before it aborts the snapshot.
  Duration patience() const { return std::chrono::milliseconds{50} * (1U << (bits_ >> 2) % 8); }

  SnapshotWord in(Phase phase) const {
    return SnapshotWord{bits_ / 4 * 4 + static_cast<std::uint64_t>(phase)};
  }

  /// The next try, which has no phase yet.
  SnapshotWord followed_by(rdma::ClientId owner, unsigned doublings = 0) const {
    const auto number = static_cast<std::uint32_t>(bits_ / 32 * 32 + 32);
    return SnapshotWord{std::uint64_t{std::bit_cast<std::uint32_t>(owner)} << 32 | number |
                        std::min(doublings, kMostDoublings) << 2};
  }

  bool operator==(const SnapshotWord&) const = default;

 private:
  std::uint64_t bits_;
};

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

  /// Call after each commit, under its `Pin`. `store` is as `Listing::number`.
  [[gnu::always_inline]] void note(std::uint16_t store, SlotWord old, SlotWord next) {
    has_changes_ = true;
    if (is_logging_) [[unlikely]]
      add(store, old, next);
  }

  /// Returns whether there have been any since the last call. Read the notices after that, and give
  /// both to `report_changes`.
  bool take_changes() { return std::exchange(has_changes_, false); }
  void report_changes(const Notices& notices);

  /// Returns the phase that the core is to be in.
  SnapshotWord::Phase heed(const Notices& notices);

  /// Takes a place in the ring for all entries so far, and writes those that it has room for.
  void flush(const Notices& notices);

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
  SnapshotWord heeded_;
  Time heeded_since_{};
  std::deque<std::uint64_t> entries_;
  std::size_t unplaced_ = 0;  // So many of the last entries.
  std::deque<Place> places_;
};

}  // namespace pippin::kv
