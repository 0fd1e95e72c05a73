#pragma once

#include "kv/client.h"
#include "kv/cluster/map.h"

namespace pippin::kv::cluster {

/// Keeps a member from learning more partitions than it has room for. Every write goes to the
/// learners too, so one that is full would make writes fail that the copies could take.
class RoomWatcher {
 public:
  /// A store that evicts is always full, and always has room.
  static bool is_off(const Map& map) {
    return std::ranges::any_of(map.stores, &StoreEntry::evicts);
  }

  /// How many more bytes the client's node may learn. Parks.
  static std::uint64_t room_on(Client& node);

  /// Returns `Presence::most_partitions`. `own` is a client of the member's node. Parks.
  std::uint32_t look(const Map& map, const Presence& self, Client& own);

 private:
  std::uint32_t most_partitions_ = UINT32_MAX;
  std::optional<std::uint64_t> refusals_;
  std::uint64_t lowered_in_ = 0;                // The epoch in which it last did so.
  std::optional<std::uint64_t> room_at_limit_;  // Once it had removed what it could not keep.
};

}  // namespace pippin::kv::cluster
