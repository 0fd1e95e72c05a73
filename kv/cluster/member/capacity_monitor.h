#pragma once

#include "kv/format/cluster_map.h"
#include "kv/node/client.h"

namespace pippin::kv::cluster {

/// Keeps a member from learning more partitions than fit in its memory. Every write goes to the
/// learners too, so a full learner would fail writes that the copies could accept.
class CapacityMonitor {
 public:
  /// Whether any store evicts. Such a store fills all memory and still accepts writes, so memory
  /// use says nothing, and only refused allocations show that the node is full.
  static bool has_cache(const Map& map) {
    return std::ranges::any_of(map.stores, &StoreEntry::evicts);
  }

  /// Whether the member would hold no more partitions, relative to its size, than some other member
  /// already does. It is then only taking its fair share, as after a restart, and may become as
  /// full as the other members.
  static bool takes_usual_share(const Map& map, Instance node);

  /// How many more bytes the node may learn, unless `takes_usual_share` applies. Parks.
  static std::uint64_t room_on(Client& node);

  /// Returns `MemberStatus::most_partitions`. `own` is a client of the member's node. Parks.
  std::uint32_t look(const Map& map, const MemberStatus& self, Client& own);

 private:
  std::uint32_t most_partitions_ = UINT32_MAX;
  std::optional<std::uint64_t> refusals_;
  Time next_try_{};
  std::uint64_t lowered_in_ = 0;  // The map version in which the limit was last lowered.
  // The least free memory seen since the node removed the partitions that it could not keep.
  std::optional<std::uint64_t> room_at_limit_;
};

}  // namespace pippin::kv::cluster
