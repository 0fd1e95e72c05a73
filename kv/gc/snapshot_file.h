#pragma once

#include <pippin/sched/fiber.h>

#include "kv/format/snapshot_layout.h"
#include "kv/gc/snapshot.h"
#include "kv/gc/snapshot_folder.h"

namespace pippin::kv {

/// Describes these stores of the client's node. Parks.
std::vector<SnapshotHeader::OfStore> describe_stores(HeapClient& client,
                                                     std::span<const CatalogEntry> stores);

/// Formats a time in milliseconds since 1970 as UTC, for messages to the user.
std::string describe_moment(std::uint64_t milliseconds);

/// Writes a snapshot file. A background fiber writes the blocks. An existing file with the same
/// name stays unchanged until `commit`.
class SnapshotWriter final : public Snapshot::Sink {
 public:
  SnapshotWriter(SnapshotFolder& folder, const std::string& name);
  ~SnapshotWriter() override { fiber_.cancel(); }

  /// Writes the header. Call it before adding anything.
  void begin(const SnapshotHeader& header);

  /// If set, records for which it returns false are left out of the file.
  std::function<bool(const Snapshot::Record&)> filter;

  bool is_ready() const override { return queued_bytes_ < 8 * kMiB; }
  void add(const Snapshot::Record& record) override;
  void add(const SnapshotPair& pair);

  std::uint64_t count() const { return count_; }

  void commit();

 private:
  void queue(std::string block);
  void await_queue(std::uint64_t most_bytes);

  std::unique_ptr<SnapshotFolder::Writer> file_;
  std::uint64_t count_ = 0;
  std::string block_;
  std::deque<std::string> queue_;
  std::uint64_t queued_bytes_ = 0;
  std::exception_ptr failure_;
  sched::WaitList progress_{sched::Scheduler::here()};
  FiberGroup fiber_;
};

/// Reads a snapshot file. Its calls throw `Errc::kCorrupt` if the file is damaged.
class SnapshotReader {
 public:
  SnapshotReader(SnapshotFolder& folder, const std::string& name);

  /// For a file of version 1, the header has only one unnamed store.
  const SnapshotHeader& header() const { return header_; }

  /// Returns the pairs of the next block, or none at the end of the file. They are valid until the
  /// next call.
  std::vector<SnapshotPair> next();

  /// Reads all the blocks that are left, only to find damage.
  void check_rest() {
    while (!next().empty()) {
    }
  }

  /// Calls `load` for each pair that is left, on many fibers.
  void load_all(FunctionRef<void(const SnapshotPair&)> load);

 private:
  std::unique_ptr<SnapshotFolder::Reader> file_;
  SnapshotHeader header_;
};

}  // namespace pippin::kv
