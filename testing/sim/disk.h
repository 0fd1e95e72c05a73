#pragma once

#include <map>

#include "kv/gc/snapshot_folder.h"
#include "rdma/node/fabric_server.h"
#include "rdma/sim/memory_node.h"

namespace pippin::sim {

/// A simulated data directory, in memory. Writing a file takes time, and is atomic.
class Disk {
 public:
  explicit Disk(std::uint64_t id) : id_{id} {}

  /// The directory as one run of a process sees it. Calls on the returned folder fail after the
  /// next `cut_power`.
  std::unique_ptr<kv::SnapshotFolder> open();
  void cut_power() { ++power_cuts_; }

  // These mirror the functions of `rdma::DataFolder`.
  rdma::NodeStart load(rdma::sim::MemoryNode& node);
  void begin_run();
  void save(rdma::sim::MemoryNode& node);

  /// The time of the oldest state that any file holds.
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
