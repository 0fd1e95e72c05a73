#include "kv/cluster/reachability.h"

#include <pippin/sched/fiber.h>

#include "rdma/etcd/registration.h"
#include "rdma/scoped_connection.h"

namespace pippin::kv::cluster {
namespace {

/// By how many votes the member is unreachable, if that is above 0.
std::ptrdiff_t margin_against(const Presence& member, std::span<const Presence> present,
                              std::span<const Complaint> complaints) {
  const auto complains = [&](const auto& voter) {
    return std::ranges::count(voter.unreachable, member.instance) != 0;
  };
  const std::ptrdiff_t peers = std::ranges::count_if(present, complains);
  const std::ptrdiff_t clients = std::ranges::count_if(complaints, complains);
  return std::max(2 * peers - (std::ssize(present) - 1),
                  member.clients ? clients - *member.clients : 0);
}

bool has_last_copy(const Map& map, Instance node, std::span<const Presence> present) {
  const auto is_another = [&](Instance copy) {
    return copy != node && std::ranges::count(present, copy, &Presence::instance) != 0;
  };
  return std::ranges::any_of(map.partitions, [&](const Partition& partition) {
    return partition.has_copy(node) && std::ranges::none_of(partition.copies, is_another);
  });
}

}  // namespace

// It takes one at a time, since the complaints of one that is cut off say nothing of the others.
std::vector<Presence> reachable_among(const Map& map, std::vector<Presence> present,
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

bool answers(const std::string& url, Instance instance, const rdma::Options& fabric,
             Duration longest) {
  try {
    return instance == with_timeout(longest, [&] {
             return rdma::ScopedConnection { url, fabric } -> membership().node_instance;
           });
  } catch (const Error&) {
    return false;
  }
}

void Prober::probe(const Routes& routes, Agreement& agreement) {
  for (const Peer* const peer : routes.peers()) {
    if (peer->is_suspect()) {
      suspects_.try_emplace(peer->instance(), Suspect{peer->url()});
    } else if (peer->is_open(Clock::now())) {
      suspects_.erase(peer->instance());
    }
  }
  if (std::ranges::any_of(suspects_,
                          [&](const auto& each) { return !routes.map().is_up(each.first); })) {
    const View view = View::read(agreement, kNodesPrefix);
    std::erase_if(suspects_,
                  [&](const auto& each) { return view.presence_of(each.first) == nullptr; });
  }
  FiberGroup tries;
  for (auto& each : suspects_) {
    tries.spawn([&each, this, longest = routes.map().lease() / 3] {
      Suspect& suspect = each.second;
      suspect.failures =
          answers(suspect.url, each.first, fabric_, longest) ? 0 : suspect.failures + 1;
    });
  }
  tries.join();
  std::erase_if(suspects_, [](const auto& each) { return each.second.failures == 0; });
}

std::vector<Instance> Prober::unreachable() const {
  constexpr unsigned kFailuresToComplain = 3;
  std::vector<Instance> members;
  for (const auto& [instance, suspect] : suspects_) {
    if (suspect.failures >= kFailuresToComplain) members.push_back(instance);
  }
  return members;
}

void Prober::complain(const Routes& routes, Agreement& agreement) {
  const Duration lease = routes.map().lease();
  const std::string key = fmt::format("{}{:016x}", kComplaintsPrefix, random_word());
  std::optional<etcd::Registration> registration;
  etcd::keep_at(lease / 3, /*logs=*/false, [&] {
    probe(routes, agreement);
    const Complaint complaint{unreachable()};
    // One that reaches no member is itself cut off.
    const bool reaches_any =
        std::ranges::any_of(routes.peers(), [](const Peer* peer) { return !peer->is_suspect(); });
    if (complaint.unreachable.empty() || !reaches_any) {
      if (registration) registration->withdraw();
      registration.reset();
      return sleep_for(lease / 3);
    }
    if (!registration) registration.emplace(agreement, key, lease);
    registration->keep([&] { return complaint.to_bytes(); });
  });
}

}  // namespace pippin::kv::cluster
