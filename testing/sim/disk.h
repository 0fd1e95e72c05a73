#pragma once

#include <map>

#include "kv/gc/snapshot_folder.h"
#include "rdma/node/fabric_server.h"
#include "rdma/sim/memory_node.h"

namespace pippin::sim {

/// A data directory in memory. A file takes time to write, and is there whole or not at all.
class Disk {
 public:
  explicit Disk(std::uint64_t id) : id_{id} {}

  /// What one run of a process sees. Its calls fail once `cut_power` has been called.
  std::unique_ptr<kv::SnapshotFolder> open();
  void cut_power() { ++power_cuts_; }

  // As `rdma::DataFolder`.
  rdma::NodeStart load(rdma::sim::MemoryNode& node);
  void begin_run();
  void save(rdma::sim::MemoryNode& node);

  /// No file has a state from before this.
  Time oldest_state() const;

 private:
  class Folder;

  struct File {
    Time state_from;
    std::vector<std::string> blocks;
  };

  std::uint64_t id_;
  unsigned power_cuts_ = 0;
  bool has_run_ = false;
  Time saved_at_ = sched::kNever;
  Duration saved_at_by_node_{};
  std::map<std::string, std::shared_ptr<const File>, std::less<>> files_;
};

}  // namespace pippin::sim
