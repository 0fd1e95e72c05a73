#pragma once

#include "testing/sim/cluster.h"
#include "testing/sim/trial.h"

namespace pippin::sim {

/// Stops and starts memory nodes as docs/operations.md says, with no pause that it does not ask
/// for. Calls park.
class Operator {
 public:
  Operator(Cluster& cluster, Report& report, Duration lease)
      : cluster_{cluster}, report_{report}, lease_{lease} {}

  /// Adds a line to the report's story, and counts it.
  void tell(Tally::Event event, const std::string& what);

  /// Signals these nodes at about the same time, and starts each again some time after it has
  /// ended. If they are stopped `together`, none starts before all have ended that will.
  void restart(std::span<Cluster::Node* const> nodes, bool together);

  /// One node after another, each as soon as the last has started.
  void restart_all_in_turn();

  void cut_power();

  /// Starts every node that is down, in any order.
  void start_all();

 private:
  /// Returns false if it stays up, as with a last copy that nobody can take over.
  bool await_end(const Cluster::Node& node) const;
  void start_again(const Cluster::Node& node);

  Cluster& cluster_;
  Report& report_;
  Duration lease_;
};

}  // namespace pippin::sim
