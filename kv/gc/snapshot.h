#pragma once

#include <deque>

#include "base/mapping.h"
#include "kv/gc/heap_client.h"
#include "kv/index/catalog.h"

namespace pippin::kv {

/// The records of one memory node as they are at one moment, read while its clients write on.
///
/// It has every core close its gate, waits until their operations have ended, and opens the gates
/// again: that is the moment. From then on the cores log which records they remove and add. It
/// walks the indexes, and gives each record that it meets there or that was removed, unless that
/// was added. Several nodes have the same moment if all gates are closed before any is opened.
/// `tests/models/snapshot.pml` checks that.
///
/// A node has one at a time. Calls park, cancellably, and throw `Aborted` if a core has waited too
/// long at the gate, or has died with a part of the log.
class Snapshot {
 public:
  struct Aborted : Error {
    Aborted();
  };

  struct Record {
    std::uint8_t store = 0;  ///< Its place in what `read` was given.
    std::string_view key;
    std::string_view value;
    Expiry expiry = 0;
    bool is_lock_record = false;
    bool is_void = false;  ///< Of a claim.
  };

  class Sink {
   public:
    virtual ~Sink() = default;

    /// While it is not, the snapshot gives only the records that writers have removed.
    virtual bool is_ready() const = 0;

    /// May park, but that holds up the reuse of all memory.
    virtual void add(const Record& record) = 0;
  };

  /// Calls `take` until it is not aborted, for a limited number of tries. It is told how many have
  /// failed.
  static void persist(FunctionRef<void(unsigned failures)> take);

  /// Waits for its turn. After more `failures`, the cores wait longer at the gate.
  Snapshot(HeapClient& client, unsigned failures);
  Snapshot(const Snapshot&) = delete;
  Snapshot& operator=(const Snapshot&) = delete;
  ~Snapshot() { end(); }

  // Call these in their order, the first two without delay.
  void close_gate();
  void open_gate();

  /// Gives each record of these stores once. List them after the gate was opened.
  void read(std::span<const CatalogEntry> stores, Sink& sink);

  /// In milliseconds since 1970.
  std::uint64_t moment() const { return moment_; }

  Duration patience_at_gate() const { return word_.patience(); }

 private:
  /// A record's slot word, with its store in the place of the fingerprint.
  using Entry = SlotWord;

  void take_turn(unsigned failures);
  void clear_log();
  void enter(SnapshotWord::Phase phase);
  void await_grace(std::uint64_t grace);
  void end() noexcept;

  void walk(Index& index, const CatalogEntry& store, Position& position, std::vector<Entry>& found);
  void take_log(std::vector<Entry>& removed);
  bool mark(Entry entry);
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
  Mapping marks_;  // A bit for each address: whether a record there was added, or has been given.
  WalkBatch walked_;
};

}  // namespace pippin::kv
