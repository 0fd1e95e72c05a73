#include "kv/access/write_step.h"

#include "kv/access/removal.h"
#include "kv/format/erasure_stamp.h"

namespace pippin::kv {

WriteStep::Result WriteStep::link(Mode mode) {
  // The hash index waits for the turn itself, once only its last CAS is left.
  if (!context_.index->is_hashed() && !draft_.await_turn()) return lose({});
  const Index::Link link = context_.index->link(key_, draft_, probe_, failures_);
  if (link == Index::Link::kBlocked) return block();
  if (link == Index::Link::kLost) return lose({});
  if (mode == Mode::kIntent) return Result::kCommitted;
  publish({}, probe_.word, draft_.record().header().version());
  return Result::kCommitted;
}

WriteStep::Result WriteStep::commit_erasure(SlotWord next) {
  const SlotSnapshot old = probe_.snapshot();
  if (old.word.is_frozen()) return block();
  ErasureStamp stamp;
  rdma::Batch batch{context_.connection};
  stamp.write(batch, context_.connection, context_.heap.root(), key_.hash);
  const SlotWord found = kv::commit(batch, old.slot, old.word, next);
  return found == old.word ? Result::kCommitted : lose(found);
}

WriteStep::Result WriteStep::erase() {
  const SlotWord old = probe_.word;
  const SlotWord next =
      context_.store.is_replica ? old.as_tombstone() : context_.index->emptied(old);
  const Result result = commit_erasure(next);
  if (result != Result::kCommitted) return result;
  publish(old, next, kAbsent);
  unpin();
  return result;
}

void WriteStep::prepare_retry(Reserve reserve) {
  constexpr std::uint64_t kMostCollections = 16;
  unpin();
  if (std::exchange(is_blocked_, false)) {
    // A garbage collection frees every chunk that is not yet published. So a collection that makes
    // space for the index frees the draft's chunk, and a collection for the draft may free the
    // index's chunk. On a node with space for only one of the two, the write would retry forever
    // without this limit.
    const std::uint64_t collections = context_.heap.throttle().urgent_collections();
    first_collection_ = std::min(first_collection_, collections);
    if (collections - first_collection_ > kMostCollections)
      context_.heap.throttle().refuse(record_size(key_.text.size(), 0));
    context_.index->grow(key_, failures_++);
  }
  if (lacks_bytes_ != 0) draft_.reserve(std::exchange(lacks_bytes_, 0), reserve);
}

}  // namespace pippin::kv
