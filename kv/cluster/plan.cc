#include "kv/cluster/plan.h"

#include <functional>
#include <set>
#include <tuple>

namespace pippin::kv::cluster {
namespace {

using Wanted = std::vector<Instance>;

void note_who_is_up(Map& map, std::span<const Presence> present) {
  for (Member& member : map.members) member.is_up = false;
  for (const Presence& each : present) {
    const auto member = std::ranges::find(map.members, each.instance, &Member::instance);
    if (member != map.members.end()) {
      member->is_up = true;
      member->url = each.url;
    } else if (map.members.size() < kMostMembers) {
      map.members.push_back({each.instance, each.url});
    }
  }
}

/// One that drains stays in use while the others are too few.
std::vector<const Member*> candidates_of(const Map& map) {
  std::vector<const Member*> candidates;
  for (const bool is_draining : {false, true}) {
    for (const Member& member : map.members) {
      if (member.is_up && member.is_draining == is_draining &&
          (!is_draining || candidates.size() < map.copies))
        candidates.push_back(&member);
    }
  }
  return candidates;
}

/// Rendezvous hashing with bounded loads: each partition prefers the nodes in an order of its own,
/// and passes over those that have their share. So a change of members moves few partitions.
std::vector<Wanted> place_partitions(const Map& map) {
  const std::vector<const Member*> candidates = candidates_of(map);
  std::vector<std::uint64_t> names;
  names.reserve(candidates.size());
  for (const Member* const member : candidates) names.push_back(hash_of(member->url));

  std::vector<Wanted> wanted(map.partitions.size());
  for (std::size_t rank = 0; rank < std::min<std::size_t>(map.copies, names.size()); ++rank) {
    const std::size_t share = wanted.size() * 33 / 32 / names.size() + 1;
    std::vector<std::size_t> loads(names.size());
    for (std::size_t number = 0; number < wanted.size(); ++number) {
      std::size_t best = 0;
      std::tuple<bool, bool, std::uint64_t> best_merit{};
      for (std::size_t i = 0; i < names.size(); ++i) {
        const std::tuple merit{std::ranges::count(wanted[number], candidates[i]->instance) == 0,
                               loads[i] < share, Random{names[i] + number}.next()};
        if (merit > best_merit) std::tie(best, best_merit) = std::tie(i, merit);
      }
      ++loads[best];
      wanted[number].push_back(candidates[best]->instance);
    }
  }
  return wanted;
}

void advance(Partition& partition, const Wanted& wanted, const Map& map, bool is_mended) {
  const auto is_up = [&](Instance node) { return map.is_up(node); };
  const auto is_wanted = [&](Instance node) { return std::ranges::count(wanted, node) != 0; };
  const auto is_copy = [&](Instance node) { return partition.has_copy(node); };
  auto& [term, copies, learners] = partition;
  const Instance primary = copies.empty() ? 0 : copies.front();

  if (is_mended) std::ranges::copy_if(learners, std::back_inserter(copies), is_wanted);
  learners.clear();
  if (wanted.empty() || (!copies.empty() && std::ranges::none_of(copies, is_up))) return;
  std::erase_if(copies, std::not_fn(is_up));
  if (copies.empty()) copies = {wanted.front()};
  if (std::ranges::all_of(wanted, is_copy)) copies = wanted;
  while (copies.size() > map.copies)
    copies.erase(std::find_if_not(copies.rbegin(), copies.rend(), is_wanted).base() - 1);
  std::ranges::remove_copy_if(wanted, std::back_inserter(learners), is_copy);
  if (copies.front() != primary) ++term;
}

}  // namespace

Map plan(const Map& map, std::span<const Presence> present) {
  const bool is_mended = std::ranges::all_of(map.members, [&](const Member& member) {
    const auto word = std::ranges::find(present, member.instance, &Presence::instance);
    return !member.is_up || (word != present.end() && word->mended == map.epoch);
  });
  Map next = map;
  note_who_is_up(next, present);
  const std::vector<Wanted> wanted = place_partitions(next);
  std::set<Instance> needed;
  for (std::size_t number = 0; number < wanted.size(); ++number) {
    Partition& partition = next.partitions[number];
    // One that was forgotten starts again only on a node that has rid itself of stale keys.
    const bool is_clean = is_mended && !wanted[number].empty() && map.is_up(wanted[number].front());
    if (partition.copies.empty() && partition.term != 0 && !is_clean) continue;
    advance(partition, wanted[number], next, is_mended);
    needed.insert(partition.copies.begin(), partition.copies.end());
  }
  std::erase_if(next.members, [&](const Member& member) {
    return !member.is_up && !needed.contains(member.instance);
  });
  return next;
}

void forget(Map& map, std::string_view url) {
  std::erase_if(map.members,
                [url](const Member& member) { return !member.is_up && member.url == url; });
  const auto is_forgotten = [&](Instance node) { return map.member(node) == nullptr; };
  for (Partition& partition : map.partitions) {
    if (!partition.copies.empty() && is_forgotten(partition.copies.front())) ++partition.term;
    std::erase_if(partition.copies, is_forgotten);
  }
}

}  // namespace pippin::kv::cluster
