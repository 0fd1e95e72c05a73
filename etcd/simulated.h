#pragma once

#include <map>
#include <set>

#include "etcd/client.h"
#include "runtime/simulation.h"

namespace pippin::etcd {

/// Stands for etcd in a simulation. A request and its answer each take a random time, and either is
/// lost while the runtime that asks is cut off.
class SimulatedEtcd {
 public:
  /// The first to ask makes it.
  static SimulatedEtcd& of(runtime::Simulation& simulation, const std::string& name);

  /// For the calling core.
  std::unique_ptr<EtcdClient> connect();

  /// As it is now, with no delay. There must be one.
  const std::string& value_of(std::string_view key) const {
    return keys_.find(key)->second.entry.value;
  }

  std::set<const runtime::Runtime*> cut_off;

 private:
  class Line;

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
  std::map<std::string, Held, std::less<>> keys_;  // One that was removed stays, with no value.
  std::map<EtcdClient::Lease, Term> leases_;
};

}  // namespace pippin::etcd
