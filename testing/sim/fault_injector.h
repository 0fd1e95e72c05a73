#pragma once

#include <map>
#include <set>
#include <vector>

#include "rdma/sim/memory_node.h"
#include "testing/sim/scenario.h"
#include "testing/sim/tally.h"

namespace pippin::sim {

/// Watches verbs and messages, and injects each of a scenario's faults into a client when the
/// fault's cue occurs.
class FaultInjector final : public rdma::sim::Observer {
 public:
  FaultInjector(std::span<const std::shared_ptr<rdma::sim::MemoryNode>> nodes, Tally& tally);

  /// Replaces the faults that are still to be injected.
  void plan(const std::vector<InjectedFault>& injected_faults);

  bool has_crashed(const runtime::Runtime& runtime) const {
    return crashed_.contains(runtime.id());
  }

  /// One line for each fault injected so far.
  const std::string& log() const { return log_; }

  void on_request(rdma::sim::Link& asker, const rdma::NodeRequest& request,
                  const rdma::NodeReply& reply) override;
  void on_effect(rdma::sim::Link& sender, const rdma::Verb& verb) override;
  void on_sent(rdma::sim::Link& sender, Bytes message) override;
  void on_received(rdma::sim::Link& receiver, Bytes message) override;

 private:
  struct Plan {
    InjectedFault injected;  // Its `occasion` and `steps` count down.
    const runtime::Core* target = nullptr;
    bool done = false;
  };

  void step(rdma::sim::Link& link, InjectedFault::Cue cue);
  void strike(rdma::sim::Link& link, const InjectedFault& injected);
  void crash(runtime::Runtime& runtime, Duration lingering);

  std::span<const std::shared_ptr<rdma::sim::MemoryNode>> nodes_;
  std::vector<Plan> plans_;
  Tally& tally_;
  std::map<rdma::RemoteAddress, std::uint64_t> lock_tables_;  // Start address to size.
  std::map<const runtime::Core*, Time> last_verbs_;
  std::set<std::uint64_t> crashed_;
  std::string log_;
};

}  // namespace pippin::sim
