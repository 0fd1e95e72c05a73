#pragma once

#include <string>
#include <vector>

#include "kv/format/tree_node.h"
#include "kv/index/context.h"
#include "kv/index/index.h"
#include "kv/index/node_cache.h"

namespace pippin::kv {

/// Goes through the tree in the order of its keys, reading in each round trip as many nodes as
/// promise the keys that are wanted. One serves one fiber at a time, and keeps its memory.
class TreeWalker {
 public:
  TreeWalker(Context& context, NodeCache& cache)
      : connection_{context.connection},
        root_{context.store.index_words()},
        cache_{cache},
        buffer_{connection_.buffers()} {}

  /// As `Index::walk`.
  void walk(Position& position, WalkBatch& walked);

 private:
  /// A slot that is yet to be visited.
  struct Branch {
    SlotSnapshot snapshot;
    std::uint32_t prefix_offset = 0;  ///< Of its node, in `prefixes_`.
    std::uint16_t prefix_size = 0;
    std::int16_t byte = TreeNode::kTerminal;
  };

  /// Returns the prefix of the cached node where it has started, or none for the root.
  std::optional<std::string_view> start(const Position& position, WalkBatch& walked);
  void open_nodes(const Position& position, WalkBatch& walked, std::size_t missing);
  void push_children(const TreeNode& node, const Position& position, WalkBatch& walked);
  std::string_view prefix_of(const Branch& branch) const {
    return std::string_view{prefixes_}.substr(branch.prefix_offset, branch.prefix_size);
  }
  bool leads_to(const Branch& branch, std::string_view key) const;

  rdma::Connection& connection_;
  rdma::RemoteAddress root_;
  NodeCache& cache_;
  std::uint64_t begun_ = 0;
  rdma::Buffer buffer_;
  std::vector<Branch> ahead_;  // The next is the last.
  std::vector<Branch> opening_;
  std::string prefixes_;
  std::string start_;
};

}  // namespace pippin::kv
