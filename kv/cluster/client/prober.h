#pragma once

#include <map>

#include "kv/cluster/client/routing_table.h"
#include "kv/cluster/map/cluster_state.h"

// A member may reach etcd, and so stay present, while its clients or its peers cannot reach it.
namespace pippin::kv::cluster {

/// Whether that run of a memory node answers there in time. Parks, cancellably.
bool answers(const std::string& url, Instance instance, const rdma::Options& fabric,
             Duration longest);

/// Finds the members that this process cannot reach. It goes on trying each for as long as that is
/// present, since nobody else would find that it is back. Calls park, cancellably.
class Prober {
 public:
  explicit Prober(rdma::Options fabric) : fabric_{std::move(fabric)} {}

  /// Tries those that `routes` lacks a lease of, and those that have failed before. Call three
  /// times in a lease.
  void probe(const RoutingTable& routes, EtcdClient& etcd_client);

  std::vector<Instance> unreachable() const;

  /// For a client: probes, and keeps its complaint in etcd, until the fiber is cancelled.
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
