#pragma once

#include "kv/index/catalog.h"
#include "kv/index/context.h"

namespace pippin::kv {

/// Walks every index of a memory node, to find all that is in use.
class IndexWalker {
 public:
  /// One batch of the walk of one store. The `Pin` under which it was read is held while it is
  /// visited.
  struct Step {
    const CatalogEntry& store;
    Index& index;
    const WalkBatch& walked;
  };

  IndexWalker(rdma::Connection& connection, Heap& heap, Statistics& counters)
      : connection_{connection}, heap_{heap}, counters_{counters} {}

  /// Visits about `keys` keys per batch. Parks. Throws `Errc::kCancelled` once the heap stops.
  void walk(std::size_t keys, FunctionRef<void(const Step&)> visit) const;

  /// Calls `visit` for each chunk that an intent keeps in use, except the intent's own chunk.
  /// Parks.
  void follow_intent(SlotWord word, FunctionRef<void(Chunk)> visit) const;

 private:
  rdma::Connection& connection_;
  Heap& heap_;
  Statistics& counters_;
};

}  // namespace pippin::kv
