#pragma once

#include <deque>

#include "kv/gc/index_walker.h"

namespace pippin::kv {

/// Makes the memory that no index points to free for every client and every size, whoever held it.
/// Other clients work on meanwhile. One collects at a time; if it dies, the next starts afresh.
///
/// A collection condemns some blocks, and waits for a grace. After it nothing in them can be newly
/// linked, since every client has dropped what it held there. A walk of every index then marks what
/// is in use, or if it *compacts*, moves that elsewhere. After a second grace nobody can be reading
/// the rest, and the blocks are opened. Unless a writer waits for them, those that are wholly free
/// go back to the kernel.
class Collector {
 public:
  Collector(rdma::Connection& connection, Heap& heap, Statistics& counters)
      : connection_{connection},
        heap_{heap},
        blocks_{heap.blocks()},
        counters_{counters},
        walker_{connection, heap, counters} {}

  /// As `MemoryPressureHandler::collect`. Call without a `Pin`.
  bool collect(SizeClass wanted, bool is_urgent, Reserve reserve);

  /// Frees all that it can, and packs the rest. Call without a `Pin`.
  void compact();

 private:
  class CollectorLock;

  /// What a walk has found of each block.
  struct HeapUsage {
    struct Block {
      std::uint64_t size = 0;  ///< How much of it is part of the heap.
      std::uint64_t used = 0;
      std::uint64_t listed = 0;   ///< Free, and open to all.
      std::uint64_t largest = 0;  ///< The size of the largest chunk that reaches into it.
      bool is_pinned = false;     ///< It holds something that cannot be moved.

      std::uint64_t free() const { return size - std::min(used, size); }
    };

    rdma::Extent heap;
    std::vector<Block> blocks;
    std::uint64_t free = 0;
  };

  /// The free bytes that a collection has opened, and those in gaps of the size that was wanted.
  struct Yield {
    std::uint64_t free = 0;
    std::uint64_t fitting = 0;
  };

  HeapUsage measure_usage() const;
  Bitmap choose_to_sweep(const HeapUsage& usage, std::uint64_t least) const;
  Bitmap choose_to_empty(const HeapUsage& usage, std::uint64_t wanted) const;
  void pack();

  Yield run(const HeapUsage& usage, const Bitmap& condemned, bool compacts, std::uint64_t wanted);
  void mark(rdma::Extent extent);
  void mark_or_move(const IndexWalker::Step& step, const Bitmap& condemned, bool compacts);
  void move_records(const CatalogEntry& store, std::span<const SlotSnapshot> slots);

  rdma::Connection& connection_;
  Heap& heap_;
  Blocks& blocks_;
  Statistics& counters_;
  IndexWalker walker_;
  Reserve reserve_ = Reserve::kKeep;  // For what it moves too.
  std::vector<Bitmap> used_;          // By block. Empty for those that are not condemned.
  std::size_t unmovable_size_ = 0;    // The least for which there was no room elsewhere.
};

}  // namespace pippin::kv
