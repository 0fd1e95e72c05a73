#pragma once

#include <map>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "apps/sim/tally.h"
#include "kv/index/slot.h"
#include "rdma/sim/memory_node.h"

namespace pippin::sim {

/// Follows a store's memory from outside, by its verbs alone. It takes every word of an area whose
/// name ends in `-index` for a slot.
class Audit final : public rdma::sim::Observer {
 public:
  Audit(rdma::sim::MemoryNode& node, Tally& tally);

  /// Once every client has closed or is fenced: accounts for each byte of each block.
  void close_books();

  /// The first thing that went wrong, if any.
  const std::string& violation() const { return violation_; }

  void on_request(rdma::sim::Link& asker, const rdma::NodeRequest& request,
                  const rdma::NodeReply& reply) override;
  void on_effect(rdma::sim::Link& sender, const rdma::Verb& verb) override;
  void on_lost(rdma::sim::Link& client) override;

 private:
  /// A count of the verbs so far.
  using Tick = std::uint32_t;

  /// Sixteen bytes of a block.
  struct Unit {
    std::uint32_t owner = 0;  ///< The client that has it, unless the index or a spare list does.
    Tick written = 0;
    bool in_index = false;
    bool retired = false;
    bool accounted_for = false;
  };

  struct Block {
    rdma::Extent extent;
    std::vector<Unit> units;
  };

  /// When a fiber last saw each record's address in a slot.
  using Sightings = std::unordered_map<std::uint64_t, Tick>;

  void on_index_verb(rdma::sim::Link& sender, const rdma::Verb& verb);
  void on_swing(rdma::sim::Link& sender, const void* fiber, kv::SlotWord old, kv::SlotWord next);
  void on_heap_verb(const rdma::Verb& verb);
  void check_unchanged(const void* fiber, kv::Chunk chunk, std::string_view deed);
  void account_for(kv::Chunk chunk);
  void check_queues_are_empty();

  /// Calls `visit` for the manifest and the chunks that it lists, and returns the next manifest.
  kv::Chunk read_manifest(kv::Chunk manifest, FunctionRef<void(kv::Chunk)> visit);

  /// Empty outside blocks.
  std::span<Unit> units_of(rdma::RemoteAddress start, std::uint64_t size);
  std::span<Unit> units_of(kv::Chunk chunk) { return units_of(chunk.address(), chunk.size()); }
  std::uint64_t word_at(rdma::RemoteAddress address) const;
  void report(std::string violation);

  rdma::sim::MemoryNode& node_;
  Tally& tally_;
  Tick tick_ = 0;
  rdma::Extent root_;
  rdma::Extent index_;
  rdma::Extent queues_;
  std::map<std::uint64_t, Block> blocks_;  // By where each ends.
  std::unordered_map<const void*, Sightings> sightings_;
  std::set<std::uint32_t> lost_;
  std::string violation_;
};

}  // namespace pippin::sim
