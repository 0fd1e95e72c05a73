#pragma once

#include <string>
#include <vector>

#include "kv/format/tree_node.h"
#include "kv/index/context.h"
#include "kv/index/index.h"
#include "kv/index/node_cache.h"

namespace pippin::kv {

/// Walks the tree in key order. Each round trip reads as many nodes as are expected to yield the
/// wanted number of keys. A walker serves one fiber at a time, and keeps its buffers between walks.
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
    /// Where the prefix of the slot's node starts in `prefixes_`.
    std::uint32_t prefix_offset = 0;
    std::uint16_t prefix_size = 0;
    std::int16_t byte = TreeNode::kTerminal;
  };

  /// Starts at a cached node if it can, and returns that node's prefix. Returns none if it starts
  /// at the root.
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
  std::vector<Branch> ahead_;  // A stack: the last branch is visited next.
  std::vector<Branch> opening_;
  std::string prefixes_;
  std::string start_;
};

}  // namespace pippin::kv
