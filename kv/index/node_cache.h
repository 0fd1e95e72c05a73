#pragma once

#include <string_view>
#include <vector>

#include "kv/format/slot.h"
#include "kv/heap/heap.h"

namespace pippin::kv {

/// A per-core cache of the addresses of the tree's nodes, by prefix. A hit is a node that is or
/// once was in the tree, but it may have another prefix, so the caller must read the node and
/// check. Use under a `Pin`.
class NodeCache {
 public:
  struct Hit {
    SlotWord node;
    std::size_t depth = 0;
  };

  /// The cache grows to at most `bytes`.
  NodeCache(const Heap& heap, std::size_t bytes);

  /// Call before a descent reads anything, and pass the result to `remember`.
  std::uint64_t begin() {
    if (generation_ != heap_.reclaimer().generation()) [[unlikely]]
      start_afresh(entries_.size());
    return generation_;
  }

  /// The deepest cached node on the path to `key`, if any.
  Hit find(std::string_view key) const;

  void remember(std::string_view prefix, SlotWord node, std::uint64_t begun);
  void forget(std::string_view prefix);

 private:
  struct Entry {
    SlotWord node;
    std::uint32_t tag = 0;
    std::uint16_t depth = 0;
    /// How many more collisions with a deeper node this entry survives.
    std::uint16_t chances = 0;
  };

  /// The most prefix lengths that `find` tries for a key.
  static constexpr std::size_t kMostDepths = 16;

  void start_afresh(std::size_t size);
  std::size_t index_of(std::uint64_t hash) const { return hash >> shift_; }

  const Heap& heap_;
  std::size_t most_entries_;
  std::uint64_t generation_ = 0;
  std::vector<Entry> entries_;
  unsigned shift_ = 0;
  std::size_t used_ = 0;
  std::vector<std::uint16_t> depths_;  // Sorted.
};

}  // namespace pippin::kv
