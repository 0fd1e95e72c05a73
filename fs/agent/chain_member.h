#pragma once

#include "etcd/membership.h"
#include "fs/agent/relay.h"

namespace pippin::fs {

/// An agent's part in its chain, as etcd has it. Calls park.
class ChainMember final : private etcd::Membership::Participant {
 public:
  struct View {
    std::optional<Chain> chain;
    std::vector<Candidate> present;
  };

  /// Is shown a chain, and told whether its head has begun to serve in it.
  using Adopt = std::function<void(Chain, bool is_formed)>;

  ChainMember(etcd::ClusterUrl cluster, const rdma::Options& options);

  /// Waits out an election.
  View read();

  /// Returns the chain, which has `self` alone if there was none.
  Chain found(const Label& label, Duration lease, const Candidate& self);

  /// Keeps `self()` in etcd, repairs the chain, and shows `adopt` each, until it is cancelled.
  [[noreturn]] void run(Duration lease, std::function<Candidate()> self, Adopt adopt);

  /// Tells the others at once.
  void withdraw() noexcept {
    if (membership_) membership_->registration().withdraw();
  }

 private:
  static View view_of(const etcd::EtcdClient::Snapshot& keys);

  std::string status() const override;
  std::optional<std::string> rival_in(std::string_view status) const override;
  etcd::Membership::Plan plan(const etcd::EtcdClient::Snapshot& keys, bool awaits_others) override;

  Duration patience_;
  std::function<Candidate()> self_;
  Adopt adopt_;
  std::unique_ptr<etcd::EtcdClient> etcd_;
  std::optional<etcd::Membership> membership_;
};

}  // namespace pippin::fs
