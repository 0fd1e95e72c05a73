#include "kv/cluster/member/capacity_monitor.h"

namespace pippin::kv::cluster {

std::uint64_t CapacityMonitor::room_on(Client& node) {
  const std::uint64_t most = node.connection().membership().region_size / 8 * 7;
  return most - std::min(node.used_memory(), most);
}

bool CapacityMonitor::takes_usual_share(const Map& map, Instance node) {
  const Load load = Load::of(map, node);
  const std::uint64_t own_size = map.member(node)->memory / kKiB;
  return std::ranges::any_of(map.members, [&](const Member& other) {
    // The factor 16/15 allows for placement, which lets shares differ by a few percent.
    return other.is_up && other.instance != node &&
           15 * (load.copies + load.learning) * (other.memory / kKiB) <=
               16 * (Load::of(map, other.instance).copies + map.copies) * own_size;
  });
}

std::uint32_t CapacityMonitor::look(const Map& map, const MemberStatus& self, Client& own) {
  const Load load = Load::of(map, self.instance);
  if (load.learning == 0 && most_partitions_ == UINT32_MAX) {
    refusals_.reset();
    return most_partitions_;
  }
  const std::uint64_t room = room_on(own);
  const std::uint64_t refusals = rdma::read_word(own.connection(), own.heap().root().refusals());
  const bool has_refused = std::exchange(refusals_, refusals).value_or(refusals) != refusals;
  if (load.learning != 0) {
    const bool is_too_full = room == 0 && !has_cache(map) && !takes_usual_share(map, self.instance);
    if ((has_refused || is_too_full) && std::exchange(lowered_in_, map.version) != map.version) {
      most_partitions_ = static_cast<std::uint32_t>(load.copies + load.learning / 2);
      room_at_limit_.reset();
      next_try_ = Clock::now() + 20 * map.lease();
    }
  } else if (self.repaired == map.version) {
    room_at_limit_ = std::min(room_at_limit_.value_or(room), room);
    if (has_cache(map) ? Clock::now() >= next_try_ : room > *room_at_limit_ + self.memory / 8)
      most_partitions_ = UINT32_MAX;
  }
  return most_partitions_;
}

}  // namespace pippin::kv::cluster
