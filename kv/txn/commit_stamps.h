#pragma once

#include <optional>
#include <span>

#include "kv/format/root.h"
#include "kv/format/stamp_entry.h"
#include "rdma/batch.h"

namespace pippin::kv {

/// Tells a reader of many keys which transactions come before it, so that it can read one moment's
/// state while they go on writing.
///
/// A reader advances a counter on the node, and that is its moment. A writer reads the counter once
/// it holds its keys, before it validates its reads. That is its place in the serial order, and the
/// value is its *stamp*. With its commit it writes a `StampEntry` for each new record. So a writer
/// comes before a reader exactly if its stamp is at most the value that the reader found. From a
/// record that is too new, the entries lead back to the replaced ones, which stay intact for a
/// grace period.
///
/// All of this is optional, and writers skip it while the counter stands still. A reader that lacks
/// an entry tries again. `tests/models/stamps.pml` checks the protocol. The calls that may park
/// return nothing if the connection has failed, or the node has no room for the table.
class CommitStamps {
 public:
  using Stamp = std::uint64_t;

  CommitStamps(rdma::Connection& connection, const Root& root)
      : connection_{connection}, root_{root} {}

  rdma::Connection& connection() const { return connection_; }

  /// For a writer: returns its stamp, or nothing if no reader has asked lately. May park.
  std::optional<Stamp> draw();

  /// Queues the WRITEs of entries whose stamp came from `draw`.
  void write(rdma::Batch& batch, std::span<const StampEntry> entries) const;

  /// Whether a reader on this core has lately found its keys changed twice in a row.
  bool are_readers_contended() const { return connection_.core().now() < contended_until_; }
  void note_contended_read() { contended_until_ = connection_.core().now() + kMemory; }

  /// For a reader: returns the highest stamp that comes before this call. Parks.
  std::optional<Stamp> begin_read();

  /// Returns the entry for this version of the key, if the table has it. Call `begin_read` first.
  /// Parks.
  std::optional<StampEntry> find(const Key& key, std::uint64_t version) const;

 private:
  /// For how long a core goes on expecting readers and writers to meet.
  static constexpr Duration kMemory = std::chrono::milliseconds{250};

  bool open_table();
  rdma::RemoteAddress place_of(std::uint64_t id) const;

  rdma::Connection& connection_;
  const Root& root_;
  rdma::Extent table_;
  Time next_try_to_open_{};
  Stamp last_seen_ = 0;
  Time wanted_until_{};
  Time contended_until_{};
  unsigned skipped_ = 0;
};

}  // namespace pippin::kv
