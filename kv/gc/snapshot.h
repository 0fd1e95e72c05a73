#pragma once

#include <deque>
#include <unordered_map>

#include "base/mapping.h"
#include "kv/gc/heap_client.h"
#include "kv/index/catalog.h"

namespace pippin::kv {

/// A consistent snapshot of one memory node's records, read while the node's clients keep writing.
///
/// The snapshot makes every core close its *gate*, which holds new operations back. It waits for
/// the running operations to end, and opens the gates again: that is the snapshot's *moment*. From
/// then on the cores log the records that they remove and add. The snapshot walks the indexes, and
/// outputs every record that it finds there or that the log shows as removed, except records that
/// were added after the moment. Several nodes share one moment if all their gates are closed before
/// any is opened. `tests/models/snapshot.pml` checks this protocol.
///
/// A node has at most one snapshot at a time. Calls park, and can be canceled. They throw `Aborted`
/// if a core has waited too long at the gate, or has died with log entries that it had not written.
class Snapshot {
 public:
  struct Aborted : Error {
    Aborted();
  };

  struct Record {
    std::uint8_t store = 0;  ///< The store's position in the `stores` argument of `read`.
    std::string_view key;
    std::string_view value;
    Expiry expiry = 0;
    LockState lock_state = LockState::kNone;
  };

  class Sink {
   public:
    virtual ~Sink() = default;

    /// While this is false, the snapshot outputs only the records that writers have removed, which
    /// cannot wait.
    virtual bool is_ready() const = 0;

    /// May park, but all memory reclamation is held up meanwhile.
    virtual void add(const Record& record) = 0;
  };

  /// Calls `take` again whenever it throws `Aborted`, for a limited number of tries. Its argument
  /// is the number of tries that have failed.
  static void persist(FunctionRef<void(unsigned failures)> take);

  /// Waits until no other client is taking a snapshot of the node. The more `failures` there have
  /// been, the longer the cores will wait at the gate before they abort the snapshot.
  Snapshot(HeapClient& client, unsigned failures);
  Snapshot(const Snapshot&) = delete;
  Snapshot& operator=(const Snapshot&) = delete;
  ~Snapshot() { end(); }

  // Call these three in order, with no delay between closing the gate and opening it.
  void close_gate();
  void open_gate();

  /// Passes each record of `stores` to `sink` exactly once. Read the list of stores from the
  /// catalog after `open_gate`.
  void read(std::span<const CatalogEntry> stores, Sink& sink);

  /// In milliseconds since 1970.
  std::uint64_t moment() const { return moment_; }

  Duration gate_timeout() const { return word_.timeout(); }

 private:
  /// A record's slot word, with the fingerprint replaced by the store's number minus one.
  using Entry = SlotWord;

  void take_turn(unsigned failures);
  void clear_log();
  void enter(SnapshotWord::Phase phase);
  void await_grace(std::uint64_t grace);
  void end() noexcept;

  void walk(Index& index, const CatalogEntry& store, Position& position, std::vector<Entry>& found);
  void take_log(std::vector<Entry>& removed);
  bool mark(Entry entry);
  Entry as_at_moment(Entry entry);
  void give(std::deque<Entry>& entries, std::size_t most_entries, std::uint64_t most_bytes,
            Sink& sink);

  HeapClient& client_;
  rdma::Connection& connection_;
  Heap& heap_;
  Reclaimer::KeepAwake keep_awake_{heap_.reclaimer()};
  SnapshotWord word_;
  std::deque<Pin> pins_;
  std::uint64_t log_head_ = 0;
  std::uint64_t moment_ = 0;
  std::span<const CatalogEntry> stores_;
  std::array<std::optional<std::uint8_t>, kMaxStores> place_of_store_{};
  // One bit per unit of the node's memory. It is set if the record there must be skipped, because
  // it was added after the moment or has already been output.
  Mapping marks_;
  // The lowest state in which the log has shown each lock record that is yet to be output, by its
  // chunk. States only rise, so that is the state at the moment.
  std::unordered_map<std::uint64_t, LockState> lock_states_;
  WalkBatch walked_;
};

}  // namespace pippin::kv
