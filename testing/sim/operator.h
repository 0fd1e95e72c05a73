#pragma once

#include "testing/sim/cluster.h"
#include "testing/sim/trial.h"

namespace pippin::sim {

/// A simulated operator, who stops and starts memory nodes as docs/operations.md says, and waits
/// only where that document says to. Calls park.
class Operator {
 public:
  Operator(Cluster& cluster, Report& report, Duration lease)
      : cluster_{cluster}, report_{report}, lease_{lease} {}

  /// Adds a line to `Report::story`, and counts `event`.
  void tell(Tally::Event event, const std::string& what);

  /// Signals these nodes to stop at about the same time, and restarts each some time after it has
  /// ended. With `together`, no node restarts until all the nodes that can stop have ended.
  void restart(std::span<Cluster::Node* const> nodes, bool together);

  /// A rolling restart: stops each node as soon as the previous one has started.
  void restart_all_in_turn();

  void cut_power();

  /// Starts every node that is down, in any order.
  void start_all();

 private:
  /// Waits for the node to end. Returns false if it stays up, as when it holds a last copy that no
  /// other node can take over.
  bool await_end(const Cluster::Node& node) const;
  void start_again(const Cluster::Node& node);

  Cluster& cluster_;
  Report& report_;
  Duration lease_;
};

}  // namespace pippin::sim
