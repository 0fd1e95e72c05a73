#pragma once

#include <deque>

#include "kv/gc/index_walker.h"

namespace pippin::kv {

/// The garbage collector of a memory node's heap. It frees the memory that no index points to,
/// whichever client held it, and makes it available to every client and size class. Other clients
/// keep working meanwhile. Only one client collects at a time; if it dies, the next collector
/// starts over.
///
/// A collection has these steps:
///  1. It condemns some blocks, and waits for a grace period. Every client has then dropped the
///    chunks that it held in those blocks, so nothing there can be newly linked into an index.
///  2. It walks every index and marks the chunks that are in use. If it *compacts*, it moves them
///    to other blocks instead.
///  3. It waits for a second grace period, after which nobody can be reading the unmarked memory,
///    and opens the blocks for allocation.
///  4. Unless a writer is waiting for memory, it returns wholly free blocks to the kernel.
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

  /// Frees as much memory as possible, and packs the live data into fewer blocks. Call without a
  /// `Pin`.
  void compact();

 private:
  class CollectorLock;

  /// The usage of each block, as measured by a walk of the indexes.
  struct HeapUsage {
    struct Block {
      std::uint64_t size = 0;  ///< How many of the block's bytes are part of the heap.
      std::uint64_t used = 0;
      std::uint64_t listed = 0;   ///< Free bytes that any client can already allocate.
      std::uint64_t largest = 0;  ///< The size of the largest chunk that overlaps the block.
      bool is_immovable = false;  ///< The block holds something that cannot be moved.

      std::uint64_t free() const { return size - std::min(used, size); }
    };

    rdma::Extent heap;
    std::vector<Block> blocks;
    std::uint64_t free = 0;
  };

  /// The free bytes in the blocks that a collection has opened, and how many of those bytes are in
  /// gaps of at least the wanted size.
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
  bool find_room(Reservation& room, Chunk like);
  void move_records(const CatalogEntry& store, std::span<const SlotSnapshot> slots);

  rdma::Connection& connection_;
  Heap& heap_;
  Blocks& blocks_;
  Statistics& counters_;
  IndexWalker walker_;
  Reserve reserve_ = Reserve::kKeep;  // Also applies to the copies of moved records.
  std::uint64_t headroom_to_use_ = 0;
  std::vector<Bitmap> used_;        // Mark bits by block. Empty for blocks that are not condemned.
  std::size_t unmovable_size_ = 0;  // The smallest chunk size that found no space elsewhere.
};

}  // namespace pippin::kv
