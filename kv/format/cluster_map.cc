#include "kv/format/cluster_map.h"

#include <set>

#include "base/text.h"
#include "rpc/wire/versioned_format.h"

namespace pippin::kv::cluster {
namespace {

constexpr rpc::VersionedFormat kMapFormat{"PIPNMAP", 2, "the cluster's map in etcd"};
constexpr rpc::VersionedFormat kStatusFormat{"PIPNMEM", 2, "a node's key in etcd"};
constexpr rpc::VersionedFormat kComplaintFormat{"PIPNCPL", 1, "a client's key in etcd"};
constexpr rpc::VersionedFormat kCheckpointFormat{"PIPNCKP", 1, "the cluster's checkpoint in etcd"};

struct MapOfVersion1 {
  struct OfMember {
    Instance instance;
    std::string url;
    bool is_up;
    bool is_draining;
  };

  struct OfPartition {
    std::uint32_t term;
    std::vector<Instance> copies;
    std::vector<Instance> learners;
  };

  std::uint64_t id;
  std::uint64_t version;
  std::uint32_t copies;
  std::uint32_t lease_ms;
  std::vector<OfMember> members;
  std::vector<OfPartition> partitions;
  std::vector<StoreEntry> stores;
};

Map migrate(const MapOfVersion1& old) {
  Map map{old.id, old.version, old.copies, old.lease_ms, {}, {}, old.stores};
  for (const auto& [instance, url, is_up, is_draining] : old.members)
    map.members.push_back({instance, url, is_up, is_draining});
  for (const auto& [term, copies, learners] : old.partitions) {
    Partition& partition = map.partitions.emplace_back(
        Partition{.term = term, .copies = copies, .emptied = old.version});
    for (const Instance node : learners) partition.learners.push_back({node, old.version});
  }
  return map;
}

bool is_sound(const Map& map) {
  std::set<Instance> known;
  for (const Member& member : map.members) known.insert(member.instance);
  const auto is_sound_partition = [&](const Partition& partition) {
    std::set<Instance> all{partition.copies.begin(), partition.copies.end()};
    for (const Learner& learner : partition.learners) all.insert(learner.node);
    return (partition.learners.empty() || !partition.copies.empty()) &&
           partition.copies.size() <= kMostCopies && partition.learners.size() <= kMostCopies &&
           all.size() == partition.copies.size() + partition.learners.size() &&
           std::ranges::all_of(all, [&](Instance node) { return known.contains(node); });
  };
  return map.id != 0 && map.version != 0 && map.lease_ms != 0 && map.copies >= 1 &&
         map.copies <= kMostCopies && known.size() == map.members.size() &&
         !map.partitions.empty() && std::ranges::all_of(map.partitions, is_sound_partition);
}

}  // namespace

Map Map::parse(std::string_view bytes) {
  const rpc::VersionedFormat first = kMapFormat.of_version(1);
  Map map =
      first.marks(bytes) ? migrate(first.open<MapOfVersion1>(bytes)) : kMapFormat.open<Map>(bytes);
  if (!is_sound(map)) fail(Errc::kCorrupt, "the cluster's map in etcd is damaged");
  return map;
}

std::string Map::to_bytes() const { return kMapFormat.close(*this); }

const Member* Map::member(Instance instance) const {
  const auto found = std::ranges::find(members, instance, &Member::instance);
  return found != members.end() ? &*found : nullptr;
}

const StoreEntry* Map::store(std::string_view name) const {
  const auto found = std::ranges::find(stores, name, &StoreEntry::name);
  return found != stores.end() ? &*found : nullptr;
}

const StoreEntry& Map::store_called(std::string_view name) const {
  if (const StoreEntry* const found = store(name)) return *found;
  std::string names;
  for (const StoreEntry& each : stores) add_with_comma(names, quote(each.name));
  fail(Errc::kNotFound, "the cluster has no store {}; it has {}", quote(name),
       names.empty() ? "none" : names);
}

Complaint Complaint::parse(std::string_view bytes) {
  return kComplaintFormat.open<Complaint>(bytes);
}

std::string Complaint::to_bytes() const { return kComplaintFormat.close(*this); }

CheckpointRecord CheckpointRecord::parse(std::string_view bytes) {
  return kCheckpointFormat.open<CheckpointRecord>(bytes);
}

std::string CheckpointRecord::to_bytes() const { return kCheckpointFormat.close(*this); }

MemberStatus MemberStatus::parse(std::string_view bytes) {
  return kStatusFormat.open<MemberStatus>(bytes);
}

std::string MemberStatus::to_bytes() const { return kStatusFormat.close(*this); }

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
