#include "kv/cluster/room.h"

namespace pippin::kv::cluster {

std::uint64_t RoomWatcher::room_on(Client& node) {
  const std::uint64_t most = node.connection().membership().region_size / 8 * 7;
  return most - std::min(node.used_memory(), most);
}

std::uint32_t RoomWatcher::look(const Map& map, const Presence& self, Client& own) {
  if (is_off(map)) return most_partitions_ = UINT32_MAX;
  const Load load = Load::of(map, self.instance);
  if (load.learning == 0 && most_partitions_ == UINT32_MAX) {
    refusals_.reset();
    return most_partitions_;
  }
  const std::uint64_t room = room_on(own);
  const std::uint64_t refusals = rdma::read_word(own.connection(), own.heap().root().refusals());
  const bool has_refused = std::exchange(refusals_, refusals).value_or(refusals) != refusals;
  if (load.learning != 0) {
    if ((has_refused || room == 0) && std::exchange(lowered_in_, map.epoch) != map.epoch) {
      most_partitions_ = static_cast<std::uint32_t>(load.copies + load.learning / 2);
      room_at_limit_.reset();
    }
  } else if (self.mended == map.epoch) {
    room_at_limit_ = std::min(room_at_limit_.value_or(room), room);
    if (room > *room_at_limit_ + self.memory / 8) most_partitions_ = UINT32_MAX;
  }
  return most_partitions_;
}

}  // namespace pippin::kv::cluster
