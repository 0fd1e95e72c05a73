#pragma once

#include "kv/gc/snapshot_folder.h"
#include "kv/index/catalog.h"
#include "rdma/connection.h"
#include "rdma/node/fabric_server.h"

namespace pippin::kv {

struct CheckpointOptions {
  SnapshotFolder* folder = nullptr;
  Duration period = std::chrono::minutes{1};
  bool logs = true;
};

/// Writes checkpoints of a memory node's non-cluster stores and of the areas of `RemoteMemory`, and
/// restores them after a crash. It accesses the node as an ordinary client. Calls park, and can be
/// canceled.
class NodeCheckpoints final : public runtime::Service {
 public:
  NodeCheckpoints(std::string url, rdma::Options fabric, const CheckpointOptions& options)
      : url_{std::move(url)}, fabric_{std::move(fabric)}, options_{options} {}

  /// Call before other clients can connect. After a crash it loads the last checkpoint, and logs
  /// the moment that the node has gone back to.
  void recover(const rdma::NodeStart& start);

  /// Writes a checkpoint in each period in which anything has changed. After a failure, it logs the
  /// error and tries again in the next period.
  [[noreturn]] void run();

  /// Writes a checkpoint at once, if anything has changed since the last one.
  void write();

  void report(runtime::Metrics& metrics) const override;

 private:
  /// A fingerprint of the node's contents. If two marks are equal, nothing has changed in between.
  struct Mark {
    bool operator==(const Mark&) const = default;

    std::uint64_t changes = 0;
    std::uint64_t hash_of_areas = 0;
  };

  Mark mark() const;
  void load() const;
  void add_missing_tables() const;

  std::string url_;
  rdma::Options fabric_;
  CheckpointOptions options_;
  Mark written_;
  Time safe_until_ = Clock::now();  // No write from before this time would be lost in a crash.
  std::uint64_t failures_ = 0;
};

/// Whether the node has a catalog of stores. Check this before opening the `Root`, which allocates
/// memory that a node with only raw areas may need.
bool has_stores(rdma::Connection& connection);

/// The node's stores that are not replicas of a cluster's store.
std::vector<CatalogEntry> own_stores(rdma::Connection& connection, const Root& root);

/// Reports the metrics of a node's own checkpoints, or of its part in its cluster's checkpoints.
void report_checkpoints(runtime::Metrics& metrics, const char* scope, Time safe_until,
                        std::uint64_t failures);

}  // namespace pippin::kv
