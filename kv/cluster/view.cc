#include "kv/cluster/view.h"

#include "base/fail.h"

namespace pippin::kv::cluster {

constexpr Duration kAnElection = std::chrono::seconds{3};

View View::read(Agreement& agreement, std::string_view prefix) {
  const Agreement::Snapshot snapshot = agreement.read(prefix);
  View view{{}, {}, snapshot.mark()};
  for (const auto& [key, value, changed] : snapshot.entries) {
    if (key == kMapKey) {
      view.map = Map::parse(value);
      view.map_changed = changed;
    } else if (key.starts_with(kNodesPrefix)) {
      view.present.push_back(Presence::parse(value));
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
