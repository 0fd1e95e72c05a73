#pragma once

#include "etcd/membership.h"
#include "fs/agent/relay.h"

namespace pippin::fs {

/// An agent's membership in the chain that is stored in etcd. Calls park.
class ChainMember final : private etcd::Membership::Participant {
 public:
  struct View {
    std::optional<Chain> chain;
    std::vector<Candidate> present;
  };

  /// Receives a chain, and whether the chain's head has formed that version of it.
  using Adopt = std::function<void(Chain, bool is_formed)>;

  ChainMember(etcd::ClusterUrl cluster, const rdma::Options& options);

  /// Reads the chain and the agents that are present. Retries while etcd elects a leader.
  View read();

  /// Returns the chain. If etcd has none, first creates one with `self` as its only link.
  Chain found(const Label& label, Duration lease, const Candidate& self);

  /// Keeps `self()` registered in etcd, repairs the chain, and calls `adopt` with each chain that
  /// it reads. Runs until it is cancelled.
  [[noreturn]] void run(Duration lease, std::function<Candidate()> self, Adopt adopt);

  /// Withdraws the registration, so that the other agents notice at once that this agent has left.
  void withdraw() noexcept {
    if (membership_) membership_->registration().withdraw();
  }

 private:
  static View view_of(const etcd::EtcdClient::Snapshot& keys);

  std::string status() const override;
  std::optional<std::string> rival_in(std::string_view status) const override;
  etcd::Membership::Plan plan(const etcd::EtcdClient::Snapshot& keys, bool awaits_others) override;

  Duration timeout_;
  std::function<Candidate()> self_;
  Adopt adopt_;
  std::unique_ptr<etcd::EtcdClient> etcd_;
  std::optional<etcd::Membership> membership_;
};

}  // namespace pippin::fs
