#include "kv/cluster/map/cluster_state.h"

#include "base/fail.h"
#include "kv/cluster/map/plan.h"
#include "kv/cluster/map/reachability.h"

namespace pippin::kv::cluster {

constexpr Duration kAnElection = std::chrono::seconds{3};

ClusterState ClusterState::read(EtcdClient& etcd_client, std::string_view prefix) {
  return of(etcd_client.read(prefix));
}

ClusterState ClusterState::of(const EtcdClient::Snapshot& snapshot) {
  ClusterState state{{}, {}, snapshot.mark()};
  for (const auto& [key, value, changed] : snapshot.entries) {
    if (key == kMapKey) {
      state.map = Map::parse(value);
      state.map_changed = changed;
    } else if (key.starts_with(kNodesPrefix)) {
      state.present.push_back(MemberStatus::parse(value));
    } else if (key.starts_with(kComplaintsPrefix)) {
      state.complaints.push_back(Complaint::parse(value));
    } else if (key == kCheckpointKey) {
      state.checkpoint = CheckpointRecord::parse(value);
      state.checkpoint_changed = changed;
    }
  }
  return state;
}

ClusterState ClusterState::of_cluster(EtcdClient& etcd_client, const ClusterUrl& locator,
                                      std::string_view prefix) {
  ClusterState state;
  etcd::persist(kAnElection, [&] { state = read(etcd_client, prefix); });
  if (state.map) return state;
  fail(Errc::kNotFound,
       "there is no cluster at {0}; start its first node with: pippin memnode --cluster {0} "
       "--listen URL --memory SIZE",
       locator.to_string());
}

Map ClusterState::plan() const {
  return cluster::plan(map.value(), reachable_among(map.value(), present, complaints),
                       checkpoint.complete);
}

const MemberStatus* ClusterState::status_of(Instance node) const {
  const auto found = std::ranges::find(present, node, &MemberStatus::instance);
  return found != present.end() ? &*found : nullptr;
}

bool ClusterState::needs_checkpoints_of(Instance node) const {
  const MemberStatus* const own = status_of(node);
  if (own == nullptr || own->checkpoints.empty()) return false;
  const Map& now = map.value();
  for (std::size_t number = 0; number < now.partitions.size(); ++number) {
    const auto has_it = [&](const CheckpointFile& file) {
      return file.id == checkpoint.complete && file.has(number);
    };
    bool is_due = false;
    bool is_written = false;
    for (const MemberStatus& other : present) {
      if (other.instance == node) continue;
      is_due |= other.folder != 0 && now.partitions[number].has_copy(other.instance);
      is_written |= std::ranges::any_of(other.checkpoints, has_it);
    }
    if (is_due && !is_written) return true;
  }
  return false;
}

bool ClusterState::propose(EtcdClient& etcd_client, Map next, std::string_view erased) const {
  ++next.version;
  return etcd_client.swap(kMapKey, map_changed, next.to_bytes(), erased);
}

Map edit_map(EtcdClient& etcd_client, const ClusterUrl& locator, FunctionRef<void(Map&)> edit) {
  std::optional<Map> edited;
  const auto try_once = [&] {
    const ClusterState state = ClusterState::of_cluster(etcd_client, locator, kMapKey);
    Map next = state.map.value();
    edit(next);
    if (next == state.map) {
      edited = std::move(next);
    } else {
      state.propose(etcd_client, std::move(next));
    }
  };
  while (!edited) etcd::persist(kAnElection, try_once);
  return std::move(*edited);
}

}  // namespace pippin::kv::cluster
