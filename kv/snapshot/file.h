#pragma once

#include <pippin/sched/fiber.h>

#include "kv/snapshot/folder.h"
#include "kv/snapshot/snapshot.h"

// The format of dumps and checkpoints: a block with the header, as `rpc::encode` writes it, and
// then blocks of whole pairs. Calls park.
namespace pippin::kv {

struct SnapshotHeader {
  struct OfStore {
    std::string name;
    std::string index;
    bool evicts = false;
    std::uint64_t keys = 0;  ///< The size of an index that does not grow.
  };

  struct OfArea {
    std::string name;
    std::uint64_t offset = 0;
    std::uint64_t size = 0;
    std::optional<std::uint32_t> array_of{};  ///< The store whose index it is, if any.
  };

  /// Describes these stores of the client's node.
  static std::vector<OfStore> describe(BareClient& client, std::span<const Listing> stores);

  // The node was in this state at some time from one to the other, in milliseconds since 1970.
  std::uint64_t from = 0;
  std::uint64_t until = 0;

  /// Of two snapshots with the same, the later has every write of the earlier.
  std::uint64_t history = 0;

  std::vector<OfStore> stores{};
  std::vector<OfArea> areas{};              ///< Of a node's checkpoint: from the highest down,
  std::uint64_t memory = 0;                 ///< in a region of this size.
  std::vector<std::uint32_t> partitions{};  ///< Of a member's checkpoint.
};

/// For a message.
std::string describe_moment(std::uint64_t milliseconds);

struct SnapshotPair {
  enum class Kind : std::uint8_t {
    kValue,
    kClaim,  ///< The value is a claim of a transaction in a cluster.
    kArea,   ///< The value is the node's bytes at `address()`.
    kVoidClaim,
  };

  static SnapshotPair of_area(rdma::RemoteAddress start, std::string_view bytes) {
    return {Kind::kArea, 0, {}, bytes, start.offset};
  }
  rdma::RemoteAddress address() const { return {expiry}; }
  bool is_claim() const { return kind == Kind::kClaim || kind == Kind::kVoidClaim; }

  Kind kind = Kind::kValue;
  std::uint8_t store = 0;
  std::string_view key;
  std::string_view value;
  Expiry expiry = 0;
};

/// A fiber of its own writes the blocks. Until `commit`, what had that name stays as it was.
class SnapshotWriter final : public Snapshot::Sink {
 public:
  SnapshotWriter(SnapshotFolder& folder, const std::string& name);
  ~SnapshotWriter() override { fiber_.cancel(); }

  /// Call first.
  void begin(const SnapshotHeader& header);

  /// It drops the records for which this is false.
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

/// Its calls throw `Errc::kCorrupt`.
class SnapshotReader {
 public:
  SnapshotReader(SnapshotFolder& folder, const std::string& name);

  /// That of version 1 has nothing but one store without a name.
  const SnapshotHeader& header() const { return header_; }

  /// Those of the next block, which last until the next call; none at the end.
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
