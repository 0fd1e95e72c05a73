#include "kv/cluster/view.h"

#include "base/fail.h"

namespace pippin::kv::cluster {

View View::read(Agreement& agreement, std::string_view prefix) {
  const Agreement::Snapshot snapshot = agreement.read(prefix);
  View view{{}, {}, snapshot.revision};
  for (const auto& [value, changed] : snapshot.entries) {
    if (view.map) {
      view.present.push_back(Presence::parse(value));
    } else {
      view.map = Map::parse(value);  // Its key is the first.
      view.map_changed = changed;
    }
  }
  return view;
}

bool View::propose(Agreement& agreement, Map next) const {
  ++next.epoch;
  return agreement.swap(kMapKey, map_changed, next.to_bytes());
}

Map edit_map(Agreement& agreement, const Locator& locator, FunctionRef<void(Map&)> edit) {
  constexpr Duration kAnElection = std::chrono::seconds{3};
  std::optional<Map> edited;
  const auto try_once = [&] {
    const View view = View::read(agreement, kMapKey);
    if (!view.map) {
      fail(Errc::kNotFound,
           "there is no cluster at {0}; start its first node with: pippin memnode --cluster {0} "
           "--listen URL --memory SIZE",
           locator.to_string());
    }
    Map next = *view.map;
    edit(next);
    if (next == *view.map) {
      edited = std::move(next);
    } else {
      view.propose(agreement, std::move(next));
    }
  };
  while (!edited) etcd::persist(kAnElection, try_once);
  return std::move(*edited);
}

}  // namespace pippin::kv::cluster
