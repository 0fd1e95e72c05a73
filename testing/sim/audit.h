#pragma once

#include <string>

#include "kv/node/client.h"
#include "rdma/sim/memory_node.h"
#include "testing/sim/tally.h"

namespace pippin::sim {

/// Watches over one memory node's heap. Its checks throw `Errc::kCorrupt`.
class Audit final : public rdma::sim::Observer {
 public:
  /// With `poisons`, memory is overwritten the moment that it is free, so that whoever still uses
  /// it goes wrong. Without, it keeps its old contents, which mislead in other ways.
  Audit(rdma::sim::MemoryNode& node, Tally& tally, bool poisons);

  /// Call for each client, before its first operation.
  void follow(kv::Client& client);

  /// Once all other clients have closed or crashed: the indexes and the heap agree, and unless a
  /// client was lost, every byte is accounted for and no lock or intent is left. Parks.
  void check_books(kv::Client& client) const;

  /// Once every key is erased: a collection recovers all memory, whoever had it. Parks.
  void check_recovery(kv::Client& client) const;

  void on_request(rdma::sim::Link& asker, const rdma::NodeRequest& request,
                  const rdma::NodeReply& reply) override;
  void on_lost(rdma::sim::Link& /*client*/) override { has_lost_a_client_ = true; }

 private:
  rdma::sim::MemoryNode& node_;
  Tally& tally_;
  bool poisons_;
  bool has_lost_a_client_ = false;
  rdma::Extent queues_;
};

}  // namespace pippin::sim
