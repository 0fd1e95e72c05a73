#include "kv/cluster/client/prober.h"

#include <pippin/sched/fiber.h>

#include "etcd/registration.h"
#include "rdma/open/scoped_connection.h"

namespace pippin::kv::cluster {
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

void Prober::probe(const RoutingTable& routes, EtcdClient& etcd_client) {
  for (const Peer* const peer : routes.peers()) {
    if (peer->is_suspect()) {
      suspects_.try_emplace(peer->instance(), Suspect{peer->url()});
    } else if (peer->is_open(Clock::now())) {
      suspects_.erase(peer->instance());
    }
  }
  if (std::ranges::any_of(suspects_,
                          [&](const auto& each) { return !routes.map().is_up(each.first); })) {
    const ClusterState state = ClusterState::read(etcd_client, kNodesPrefix);
    std::erase_if(suspects_,
                  [&](const auto& each) { return state.status_of(each.first) == nullptr; });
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

void Prober::complain(const RoutingTable& routes, EtcdClient& etcd_client) {
  const Duration lease = routes.map().lease();
  const std::string key = fmt::format("{}{:016x}", kComplaintsPrefix, random_word());
  std::optional<etcd::Registration> registration;
  etcd::repeat_forever(lease / 3, /*logs=*/false, [&] {
    probe(routes, etcd_client);
    const Complaint complaint{unreachable()};
    // A client that reaches no member is itself cut off, and must not vote against the members.
    const bool reaches_any =
        std::ranges::any_of(routes.peers(), [](const Peer* peer) { return !peer->is_suspect(); });
    if (complaint.unreachable.empty() || !reaches_any) {
      if (registration) registration->withdraw();
      registration.reset();
      return sleep_for(lease / 3);
    }
    if (!registration) registration.emplace(etcd_client, key, lease);
    registration->keep([&] { return complaint.to_bytes(); });
  });
}

}  // namespace pippin::kv::cluster
