#include "kv/cluster/map.h"

#include <set>

#include "rpc/sealed.h"

namespace pippin::kv::cluster {
namespace {

constexpr rpc::Seal kMapSeal{"PIPNMAP", 1, "the cluster's map in etcd"};
constexpr rpc::Seal kPresenceSeal{"PIPNMEM", 1, "a node's key in etcd"};

bool is_sound(const Map& map) {
  std::set<Instance> known;
  for (const Member& member : map.members) known.insert(member.instance);
  const auto is_sound_partition = [&](const Partition& partition) {
    std::set<Instance> all{partition.copies.begin(), partition.copies.end()};
    all.insert(partition.learners.begin(), partition.learners.end());
    return partition.copies.size() <= kMostCopies && partition.learners.size() <= kMostCopies &&
           all.size() == partition.copies.size() + partition.learners.size() &&
           std::ranges::all_of(all, [&](Instance node) { return known.contains(node); });
  };
  return map.id != 0 && map.epoch != 0 && map.lease_ms != 0 && map.copies >= 1 &&
         map.copies <= kMostCopies && known.size() == map.members.size() &&
         !map.partitions.empty() && std::ranges::all_of(map.partitions, is_sound_partition);
}

}  // namespace

Map Map::parse(std::string_view bytes) {
  Map map = kMapSeal.open<Map>(bytes);
  if (!is_sound(map)) fail(Errc::kCorrupt, "the cluster's map in etcd is damaged");
  return map;
}

std::string Map::to_bytes() const { return kMapSeal.close(*this); }

const Member* Map::member(Instance instance) const {
  const auto found = std::ranges::find(members, instance, &Member::instance);
  return found != members.end() ? &*found : nullptr;
}

const StoreEntry* Map::store(std::string_view name) const {
  const auto found = std::ranges::find(stores, name, &StoreEntry::name);
  return found != stores.end() ? &*found : nullptr;
}

Presence Presence::parse(std::string_view bytes) { return kPresenceSeal.open<Presence>(bytes); }

std::string Presence::to_bytes() const { return kPresenceSeal.close(*this); }

Health Health::of(const Map& map) {
  Health health;
  for (const Partition& partition : map.partitions) {
    health.unavailable += map.is_served(partition) ? 0 : 1;
    health.short_of_copies += partition.copies.size() < map.copies ? 1 : 0;
    health.moving += partition.learners.empty() ? 0 : 1;
  }
  return health;
}

std::string_view Health::state() const {
  return unavailable != 0       ? "unavailable"
         : moving != 0          ? "copying"
         : short_of_copies != 0 ? "degraded"
                                : "healthy";
}

Load Load::of(const Map& map, Instance node) {
  Load load;
  for (const Partition& partition : map.partitions) {
    load.primaries += partition.is_led_by(node) ? 1 : 0;
    load.copies += partition.has_copy(node) ? 1 : 0;
    load.learning += partition.has_learner(node) ? 1 : 0;
  }
  return load;
}

}  // namespace pippin::kv::cluster
