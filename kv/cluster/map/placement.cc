#include "kv/cluster/map/placement.h"

#include <bit>

#include <pippin/kv/store.h>

#include "base/bytes.h"
#include "base/hash.h"

namespace pippin::kv::cluster {
namespace {

// Every member must come to the same result, so there is no floating point here.

struct Candidate {
  Instance instance;
  std::uint64_t name;
  std::uint64_t weight;
  std::uint64_t share = 0;  ///< The node's fair share of all copies, in 1/1024 of a partition.
};

constexpr std::uint64_t kShareUnit = 1024;

std::uint64_t weight_of(const Member& member) {
  return std::max<std::uint64_t>(member.memory / kMiB, 1);
}

/// A tiny member gets no partitions. A value that fits on the other members might not fit on it,
/// and it would add little capacity.
bool is_tiny(const Map& map, const Member& member) {
  return member.memory < 4 * kMaxValueSize &&
         std::ranges::count_if(map.members, [&](const Member& other) {
           return other.is_up && !other.is_draining && weight_of(other) >= 8 * weight_of(member);
         }) >= map.copies;
}

/// The members that may get partitions. A draining member stays a candidate while there are too few
/// other members for all the copies.
std::vector<Candidate> candidates_of(const Map& map) {
  std::vector<Candidate> candidates;
  for (const bool is_draining : {false, true}) {
    for (const Member& member : map.members) {
      if (member.is_up && member.is_draining == is_draining && !is_tiny(map, member) &&
          (!is_draining || candidates.size() < map.copies))
        candidates.push_back({member.instance, hash_of(member.url), weight_of(member)});
    }
  }
  return candidates;
}

/// Computes each candidate's share of the copies, by weight. A node can hold only one copy of a
/// partition, so what the largest nodes cannot take goes to the other nodes.
void share_out(std::span<Candidate> candidates, std::size_t partitions, std::size_t copies) {
  std::vector<Candidate*> by_size;
  std::uint64_t weight_left = 0;
  for (Candidate& each : candidates) weight_left += by_size.emplace_back(&each)->weight;
  std::ranges::stable_sort(by_size, std::greater{}, &Candidate::weight);
  std::uint64_t left = partitions * copies * kShareUnit;
  for (Candidate* const each : by_size) {
    const auto fair = static_cast<std::uint64_t>(__uint128_t{left} * each->weight / weight_left);
    each->share = std::min(fair, partitions * kShareUnit);
    left -= each->share;
    weight_left -= each->weight;
  }
}

/// Weighted rendezvous hashing: the weight divided by the negative logarithm of a uniform draw. The
/// logarithm is interpolated linearly between powers of two.
std::pair<std::uint64_t, std::uint64_t> score_of(const Candidate& candidate,
                                                 std::size_t partition) {
  const std::uint64_t draw = Random{candidate.name + partition}.next();
  const auto zeros = static_cast<std::uint64_t>(std::countl_zero(draw | 1));
  const std::uint64_t logarithm = (zeros << 16) + (~(draw << zeros << 1) >> 48) + 1;
  return {(candidate.weight << 32) / logarithm, draw};
}

/// For each partition, the indexes of its nodes in the list of candidates.
using Places = std::vector<std::vector<std::size_t>>;

/// Adds one more copy to every partition: the first call places the primaries, and each later call
/// a follower. Each partition prefers the nodes in an order of its own, and skips nodes that
/// already have their share of this rank.
void place_rank(std::span<const Candidate> candidates, std::size_t copies, Places& places) {
  std::vector<std::uint64_t> loads(candidates.size());
  for (std::size_t number = 0; number < places.size(); ++number) {
    std::size_t best = 0;
    std::tuple<bool, bool, std::pair<std::uint64_t, std::uint64_t>> best_merit{};
    for (std::size_t i = 0; i < candidates.size(); ++i) {
      const std::tuple merit{std::ranges::count(places[number], i) == 0,
                             loads[i] <= candidates[i].share * 33 / 32 / copies / kShareUnit,
                             score_of(candidates[i], number)};
      if (merit > best_merit) std::tie(best, best_merit) = std::tie(i, merit);
    }
    ++loads[best];
    places[number].push_back(best);
  }
}

/// Moves copies from nodes above their share to nodes below it. `place_rank` can overload a node,
/// because the last partitions of a rank may find only nodes that already have their share.
void relieve_overloaded(std::span<const Candidate> candidates, std::size_t copies, Places& places) {
  std::vector<std::uint64_t> loads(candidates.size());
  for (const auto& of_partition : places) {
    for (const std::size_t i : of_partition) ++loads[i];
  }
  for (std::size_t number = places.size(); number-- != 0;) {
    for (std::size_t& place : places[number]) {
      if (loads[place] <= candidates[place].share * 33 / 32 / kShareUnit + copies) continue;
      std::optional<std::size_t> best;
      for (std::size_t i = 0; i < candidates.size(); ++i) {
        if (loads[i] * kShareUnit < candidates[i].share &&
            std::ranges::count(places[number], i) == 0 &&
            (!best || score_of(candidates[i], number) > score_of(candidates[*best], number)))
          best = i;
      }
      --loads[place];
      place = best.value_or(place);
      ++loads[place];
    }
  }
}

}  // namespace

std::vector<Wanted> place_partitions(const Map& map) {
  std::vector<Candidate> candidates = candidates_of(map);
  const std::size_t copies = std::min<std::size_t>(map.copies, candidates.size());
  share_out(candidates, map.partitions.size(), copies);
  Places places(map.partitions.size());
  for (std::size_t rank = 0; rank < copies; ++rank) place_rank(candidates, copies, places);
  relieve_overloaded(candidates, copies, places);

  std::vector<Wanted> wanted(places.size());
  for (std::size_t number = 0; number < places.size(); ++number) {
    for (const std::size_t i : places[number]) wanted[number].push_back(candidates[i].instance);
  }
  return wanted;
}

}  // namespace pippin::kv::cluster
