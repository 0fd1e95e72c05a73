#pragma once

#include "fs/agent/relay.h"
#include "rdma/etcd/registration.h"

namespace pippin::fs {

/// An agent's dealings with etcd. Calls park.
class Membership {
 public:
  struct View {
    std::optional<Chain> chain;
    std::vector<Candidate> present;
    etcd::Agreement::Mark mark;
    etcd::Agreement::Revision chain_changed = 0;
  };

  /// Is shown a chain, and told whether its head has begun to serve in it.
  using Adopt = FunctionRef<void(Chain, bool is_formed)>;

  Membership(etcd::Locator cluster, const rdma::Options& options);

  /// Waits out an election.
  View read();

  /// Returns the chain, which has `self` alone if there was none.
  Chain found(const Label& label, Duration lease, const Candidate& self);

  /// Keeps `self()` in etcd, repairs the chain, and shows `adopt` each, until it is cancelled.
  [[noreturn]] void run(Duration lease, FunctionRef<Candidate()> self, Adopt adopt);

  /// Tells the others at once.
  void withdraw() noexcept {
    if (registration_) registration_->withdraw();
  }

 private:
  void steward(Duration lease, const Candidate& self, Adopt adopt);

  Duration patience_;
  Time started_{};
  std::unique_ptr<etcd::Agreement> agreement_;
  std::optional<etcd::Registration> registration_;
};

}  // namespace pippin::fs
