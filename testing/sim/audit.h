#pragma once

#include <map>
#include <string>

#include "kv/node/client.h"
#include "rdma/sim/memory_node.h"
#include "testing/sim/tally.h"

namespace pippin::sim {

/// Checks the invariants of one memory node's heap. A failed check throws `Errc::kCorrupt`.
class Audit final : public rdma::sim::Observer {
 public:
  /// With `poisons`, memory is overwritten as soon as it is freed, so that a use after free reads
  /// garbage. Without, freed memory keeps its stale contents, which expose other bugs.
  Audit(rdma::sim::MemoryNode& node, Tally& tally, bool poisons);

  /// Call for each client, before its first operation.
  void follow(kv::Client& client);

  /// Checks that the indexes and the heap agree. Unless a client was lost, also checks that every
  /// byte is accounted for and that no lock or intent is left. Call once all other clients have
  /// closed or crashed. Parks.
  void check_accounting(kv::Client& client) const;

  /// Checks that a garbage collection recovers all memory, whichever client held it. Call once
  /// every key is erased. Parks.
  void check_recovery(kv::Client& client) const;

  void on_request(rdma::sim::Link& asker, const rdma::NodeRequest& request,
                  const rdma::NodeReply& reply) override;
  void on_effect(rdma::sim::Link& sender, const rdma::Verb& verb) override;
  void on_lost(rdma::sim::Link& /*client*/) override { has_lost_a_client_ = true; }

 private:
  rdma::sim::MemoryNode& node_;
  Tally& tally_;
  bool poisons_;
  bool has_lost_a_client_ = false;
  rdma::Extent queues_;
  rdma::Extent epochs_;
  std::map<std::uint64_t, std::uint64_t> announcements_;  // By offset.
  bool has_replaced_an_announcement_ = false;
};

}  // namespace pippin::sim
