#include "kv/cluster/map/reachability.h"

#include <tuple>

namespace pippin::kv::cluster {

namespace {

/// The margin of the votes against the member. The member is unreachable if this is above 0.
std::ptrdiff_t margin_against(const MemberStatus& member, std::span<const MemberStatus> present,
                              std::span<const Complaint> complaints) {
  const auto complains = [&](const auto& voter) {
    return std::ranges::count(voter.unreachable, member.instance) != 0;
  };
  if (complains(member)) return PTRDIFF_MAX;
  const std::ptrdiff_t peers = std::ranges::count_if(present, complains);
  const std::ptrdiff_t clients = std::ranges::count_if(complaints, complains);
  return std::max(2 * peers - (std::ssize(present) - 1),
                  member.clients ? clients - *member.clients : 0);
}

bool has_last_copy(const Map& map, Instance node, std::span<const MemberStatus> present) {
  const auto is_another = [&](Instance copy) {
    return copy != node && std::ranges::count(present, copy, &MemberStatus::instance) != 0;
  };
  return std::ranges::any_of(map.partitions, [&](const Partition& partition) {
    return partition.has_copy(node) && std::ranges::none_of(partition.copies, is_another);
  });
}

}  // namespace

// Removes one member at a time and then counts again, since the complaints of a member that is
// itself cut off must not count against the other members.
std::vector<MemberStatus> reachable_among(const Map& map, std::vector<MemberStatus> present,
                                          std::span<const Complaint> complaints) {
  for (std::size_t left = present.size() / 2; left != 0; --left) {
    auto worst = present.end();
    std::pair<bool, std::ptrdiff_t> worst_case{};
    for (auto each = present.begin(); each != present.end(); ++each) {
      const std::pair its_case{!map.is_up(each->instance),
                               margin_against(*each, present, complaints)};
      if (its_case.second > 0 && its_case > worst_case &&
          !has_last_copy(map, each->instance, present))
        std::tie(worst, worst_case) = std::tie(each, its_case);
    }
    if (worst == present.end()) break;
    present.erase(worst);
  }
  return present;
}

}  // namespace pippin::kv::cluster
