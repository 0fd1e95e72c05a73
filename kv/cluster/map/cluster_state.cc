#include "kv/cluster/map/cluster_state.h"

#include "base/fail.h"
#include "kv/cluster/map/plan.h"
#include "kv/cluster/map/reachability.h"

namespace pippin::kv::cluster {

constexpr Duration kAnElection = std::chrono::seconds{3};

View View::read(Agreement& agreement, std::string_view prefix) {
  return of(agreement.read(prefix));
}

View View::of(const Agreement::Snapshot& snapshot) {
  View view{{}, {}, snapshot.mark()};
  for (const auto& [key, value, changed] : snapshot.entries) {
    if (key == kMapKey) {
      view.map = Map::parse(value);
      view.map_changed = changed;
    } else if (key.starts_with(kNodesPrefix)) {
      view.present.push_back(Presence::parse(value));
    } else if (key.starts_with(kComplaintsPrefix)) {
      view.complaints.push_back(Complaint::parse(value));
    } else if (key == kCheckpointKey) {
      view.checkpoint = CheckpointRecord::parse(value);
      view.checkpoint_changed = changed;
    }
  }
  return view;
}

View View::of_cluster(Agreement& agreement, const Locator& locator, std::string_view prefix) {
  View view;
  etcd::persist(kAnElection, [&] { view = read(agreement, prefix); });
  if (view.map) return view;
  fail(Errc::kNotFound,
       "there is no cluster at {0}; start its first node with: pippin memnode --cluster {0} "
       "--listen URL --memory SIZE",
       locator.to_string());
}

Map View::plan() const {
  return cluster::plan(map.value(), reachable_among(map.value(), present, complaints),
                       checkpoint.complete);
}

const Presence* View::presence_of(Instance node) const {
  const auto found = std::ranges::find(present, node, &Presence::instance);
  return found != present.end() ? &*found : nullptr;
}

bool View::needs_checkpoints_of(Instance node) const {
  const Presence* const own = presence_of(node);
  if (own == nullptr || own->checkpoints.empty()) return false;
  const Map& now = map.value();
  for (std::size_t number = 0; number < now.partitions.size(); ++number) {
    const auto has_it = [&](const CheckpointFile& file) {
      return file.id == checkpoint.complete && file.has(number);
    };
    bool is_due = false;
    bool is_written = false;
    for (const Presence& other : present) {
      if (other.instance == node) continue;
      is_due |= other.folder != 0 && now.partitions[number].has_copy(other.instance);
      is_written |= std::ranges::any_of(other.checkpoints, has_it);
    }
    if (is_due && !is_written) return true;
  }
  return false;
}

bool View::propose(Agreement& agreement, Map next, std::string_view erased) const {
  ++next.epoch;
  return agreement.swap(kMapKey, map_changed, next.to_bytes(), erased);
}

Map edit_map(Agreement& agreement, const Locator& locator, FunctionRef<void(Map&)> edit) {
  std::optional<Map> edited;
  const auto try_once = [&] {
    const View view = View::of_cluster(agreement, locator, kMapKey);
    Map next = view.map.value();
    edit(next);
    if (next == view.map) {
      edited = std::move(next);
    } else {
      view.propose(agreement, std::move(next));
    }
  };
  while (!edited) etcd::persist(kAnElection, try_once);
  return std::move(*edited);
}

}  // namespace pippin::kv::cluster
