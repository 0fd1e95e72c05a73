#pragma once

#include <set>

#include "kv/cluster/client/router.h"
#include "kv/cluster/member/agent.h"
#include "kv/cluster/member/checkpoint_files.h"
#include "kv/gc/snapshot_file.h"

namespace pippin::kv::cluster {

/// A member's part in the checkpoints of its cluster. Calls park, cancellably.
///
/// Any member whose data has changed begins a checkpoint, by a compare-and-swap (CAS) in etcd. Each
/// member with a data directory then takes a `Snapshot` of its own node, all at the same moment,
/// and writes the partitions that it is a copy of. The checkpoint is complete once all those
/// members have it on disk, and only then do they remove the previous checkpoint.
class Checkpoints {
 public:
  /// Keeps `self.checkpoints` up to date with the member's checkpoint files.
  Checkpoints(const AgentOptions& options, EtcdClient& etcd_client, MemberStatus& self,
              RouterOf router_of);

  /// Does what `state` asks of this member.
  void step(const ClusterState& state);

  void report(runtime::Metrics& metrics) const;

 private:
  const CheckpointFile* own_file(std::uint64_t id) const;
  void remove_outdated(const ClusterState& state);
  bool lacks_partitions(const ClusterState& state) const;
  bool is_due(const ClusterState& state);
  void begin(const ClusterState& state);
  void try_to_take_part(const CheckpointRecord& record);
  void end_if_over(const ClusterState& state);
  void take_part(const CheckpointRecord& record);
  void await_others(HeapClient& own, const Map& map, const CheckpointRecord& record,
                    std::uint64_t step, Duration longest) const;
  void end(std::uint64_t attempt, bool is_complete);

  const AgentOptions& options_;
  SnapshotFolder& folder_;
  EtcdClient& etcd_;
  MemberStatus& self_;
  RouterOf router_of_;
  std::uint64_t tried_ = 0;  // The latest attempt in which this member has tried to take part.
  // Files from before this attempt are never removed as failed. If etcd was restored from a backup,
  // they may be complete checkpoints that etcd has forgotten.
  std::uint64_t first_tried_ = UINT64_MAX;
  Time tried_at_ = Clock::now();
  std::uint64_t changes_when_tried_ = 0;
  std::optional<std::uint64_t> changes_when_safe_;
  Time next_look_{};
  Time next_warning_{};
  Time safe_until_ = Clock::now();
  std::uint64_t failures_ = 0;
};

}  // namespace pippin::kv::cluster
