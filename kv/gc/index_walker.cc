#include "kv/gc/index_walker.h"

#include "kv/format/intent.h"

namespace pippin::kv {

void IndexWalker::walk(std::size_t keys, FunctionRef<void(const Step&)> visit) const {
  WalkBatch walked{.wanted = keys, .wants_parts = true};
  for (const CatalogEntry& store : Catalog{connection_, heap_.root()}.list()) {
    const Context context{connection_, heap_, counters_, store};
    for (Position position; !position.is_over; walked.slots.clear(), walked.parts.clear()) {
      heap_.reclaimer().check_not_stopping();
      const Pin pin{heap_.reclaimer()};
      context.index->walk(position, walked);
      visit({store, *context.index, walked});
    }
  }
}

void IndexWalker::follow_intent(SlotWord word, FunctionRef<void(Chunk)> visit) const {
  const Intent intent = Intent::read(connection_, word);
  visit(intent.descriptor);
  if (intent.old.chunk()) visit(intent.old.chunk());
  const std::uint64_t status = rdma::read_word(connection_, intent.descriptor.address());
  if (status == Intent::kPending || status == Intent::kAborted) return;
  visit(Chunk{status});
  const Chunk next = intent.outcome(connection_, status).chunk();
  if (next && next != intent.old.chunk()) visit(next);
}

}  // namespace pippin::kv
