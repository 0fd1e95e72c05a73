#pragma once

#include "kv/erasures.h"
#include "kv/index/index.h"

// The steps that every writer of a slot takes, alone, in a transaction or in a cluster.
namespace pippin::kv {

/// One writer's calls of `Index::make_way`. A collection for the index takes the writer's record
/// away, and one for the record may undo the way. So where there is room for only one, it gives up.
class WayMaker {
 public:
  void make_way(Index& index, const Heap& heap, const Key& key, unsigned failures) {
    constexpr std::uint64_t kMostCollections = 16;
    first_collection_ = std::min(first_collection_, heap.urgent_collections());
    if (heap.urgent_collections() - first_collection_ > kMostCollections)
      heap.refuse(record_size(key.text.size(), 0));
    index.make_way(key, failures);
  }

 private:
  std::uint64_t first_collection_ = UINT64_MAX;
};

/// Commits `word`, which has no value, in the place of the key's record. Returns what the slot
/// held.
inline SlotWord commit_erasure(rdma::Connection& connection, const Root& root, const Key& key,
                               Sighting expected, SlotWord word) {
  ErasureStamp stamp;
  rdma::Batch batch{connection};
  stamp.write(batch, connection, root, key.hash);
  return commit(batch, expected.slot, expected.word, word);
}

/// Writes `draft`, and commits `word` in the place of `expected`. Returns what the slot held. The
/// draft is released if that is `expected`, or if the outcome is unknown.
[[gnu::always_inline]] inline SlotWord commit_draft(rdma::Connection& connection, Sighting expected,
                                                    Draft& draft, SlotWord word,
                                                    bool hurries = false) {
  rdma::Batch batch{connection};
  draft.write(batch);
  try {
    const SlotWord found = commit(batch, expected.slot, expected.word, word, hurries);
    if (found == expected.word) draft.release();
    return found;
  } catch (const Error&) {
    draft.release();
    throw;
  }
}

}  // namespace pippin::kv
