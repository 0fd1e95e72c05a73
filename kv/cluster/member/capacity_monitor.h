#pragma once

#include "kv/format/cluster_map.h"
#include "kv/node/client.h"

namespace pippin::kv::cluster {

/// Keeps a member from learning more partitions than it has room for. Every write goes to the
/// learners too, so one that is full would make writes fail that the copies could take.
class CapacityMonitor {
 public:
  /// A store that evicts fills all memory and yet has room, so then only refusals count.
  static bool has_cache(const Map& map) {
    return std::ranges::any_of(map.stores, &StoreEntry::evicts);
  }

  /// Whether the member is to hold no more partitions for its size than another already has. It is
  /// then only taking its share, as after a restart, and may fill up as far as the others have.
  static bool takes_usual_share(const Map& map, Instance node);

  /// How many more bytes the client's node may learn otherwise. Parks.
  static std::uint64_t room_on(Client& node);

  /// Returns `MemberStatus::most_partitions`. `own` is a client of the member's node. Parks.
  std::uint32_t look(const Map& map, const MemberStatus& self, Client& own);

 private:
  std::uint32_t most_partitions_ = UINT32_MAX;
  std::optional<std::uint64_t> refusals_;
  Time next_try_{};
  std::uint64_t lowered_in_ = 0;                // The epoch in which it last did so.
  std::optional<std::uint64_t> room_at_limit_;  // Once it had removed what it could not keep.
};

}  // namespace pippin::kv::cluster
