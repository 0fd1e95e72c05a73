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

/// Keeps a memory node's own stores, and the areas of `RemoteMemory`, over a crash. It reaches the
/// node as any client does. Calls park, cancellably.
class NodeCheckpoints final : public runtime::Service {
 public:
  NodeCheckpoints(std::string url, rdma::Options fabric, const CheckpointOptions& options)
      : url_{std::move(url)}, fabric_{std::move(fabric)}, options_{options} {}

  /// Call before other clients can connect. After a crash it loads the last checkpoint, and logs
  /// the moment that the node has gone back to.
  void recover(const rdma::NodeStart& start);

  /// Writes a checkpoint in each period in which anything has changed. It logs a failure, and tries
  /// again.
  [[noreturn]] void run();

  /// Writes one now, if anything has changed.
  void write();

  void report(runtime::Metrics& metrics) const override;

 private:
  /// What tells that nothing has changed.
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
  Time safe_until_ = Clock::now();  // No write from before it would be lost in a crash.
  std::uint64_t failures_ = 0;
};

/// Ask before opening the root, which would take memory that a node with only raw areas may need.
bool has_stores(rdma::Connection& connection);

/// Those that are no cluster's.
std::vector<CatalogEntry> own_stores(rdma::Connection& connection, const Root& root);

/// The metrics of a node's own checkpoints, or of its part in those of its cluster.
void report_checkpoints(runtime::Metrics& metrics, const char* scope, Time safe_until,
                        std::uint64_t failures);

}  // namespace pippin::kv
