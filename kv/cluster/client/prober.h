#pragma once

#include <map>

#include "kv/cluster/client/routing_table.h"
#include "kv/cluster/map/cluster_state.h"

// A member may keep its lease in etcd although clients or other members cannot reach it. Probing
// detects such a member.
namespace pippin::kv::cluster {

/// Whether this instance of a memory node answers at `url` within `longest`. Parks, cancellably.
bool answers(const std::string& url, Instance instance, const rdma::Options& fabric,
             Duration longest);

/// Finds the members that this process cannot reach. It keeps probing such a member for as long as
/// the member has a status in etcd, even after the map has dropped it, since nothing else would
/// notice that the member is reachable again. Calls park, cancellably.
class Prober {
 public:
  explicit Prober(rdma::Options fabric) : fabric_{std::move(fabric)} {}

  /// Probes the members for which `routes` has no lease, and the members that failed the last
  /// probe. Call three times per lease period.
  void probe(const RoutingTable& routes, EtcdClient& etcd_client);

  std::vector<Instance> unreachable() const;

  /// For a client: probes, and publishes the unreachable members in etcd as a `Complaint`, until
  /// the fiber is cancelled.
  [[noreturn]] void complain(const RoutingTable& routes, EtcdClient& etcd_client);

 private:
  struct Suspect {
    std::string url;
    unsigned failures = 0;
  };

  rdma::Options fabric_;
  std::map<Instance, Suspect> suspects_;
};

}  // namespace pippin::kv::cluster
