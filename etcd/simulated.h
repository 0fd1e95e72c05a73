#pragma once

#include <map>
#include <set>

#include "etcd/client.h"
#include "runtime/simulation.h"

namespace pippin::etcd {

/// Replaces etcd in a simulation. A request and its answer each take a random time, and either is
/// lost while the caller's runtime is in `cut_off`.
class SimulatedEtcd {
 public:
  /// Returns the simulation's etcd of this name, which the first call creates.
  static SimulatedEtcd& of(runtime::Simulation& simulation, const std::string& name);

  /// Returns a client for the calling core.
  std::unique_ptr<EtcdClient> connect();

  /// The key's current value, read without simulated delay. The key must exist.
  const std::string& value_of(std::string_view key) const {
    return keys_.find(key)->second.entry.value;
  }

  std::set<const runtime::Runtime*> cut_off;

 private:
  class Connection;

  struct Held {
    EtcdClient::Entry entry;
    EtcdClient::Lease lease = 0;
  };

  struct Term {
    Duration length{};
    Time end{};
  };

  void set(std::string_view key, std::string_view value, EtcdClient::Lease lease);
  void end_lapsed_leases();

  EtcdClient::Revision revision_ = 1;
  EtcdClient::Lease last_lease_ = 0;
  std::map<std::string, Held, std::less<>> keys_;  // A removed key stays, with an empty value.
  std::map<EtcdClient::Lease, Term> leases_;
};

}  // namespace pippin::etcd
