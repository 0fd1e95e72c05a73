#include "kv/access/removal.h"

#include "kv/format/erasure_stamp.h"

namespace pippin::kv {

void remove_records(Context& context, std::vector<Victim>& victims) {
  std::erase_if(victims, [](const Victim& each) { return each.seen.word.is_frozen(); });
  std::vector<std::uint64_t> found(victims.size());
  std::vector<ErasureStamp> stamps(victims.size());
  rdma::Batch batch{context.connection};
  for (std::size_t i = 0; i < victims.size(); ++i) {
    const auto [slot, word] = victims[i].seen;
    if (word.has_value())
      stamps[i].write(batch, context.connection, context.heap.root(), victims[i].key_hash);
    batch.compare_and_swap(slot, word.bits(), context.index->emptied(word).bits(), found[i]);
  }
  batch.wait();

  std::size_t removed = 0;
  for (std::size_t i = 0; i < victims.size(); ++i) {
    const SlotWord word = victims[i].seen.word;
    if (found[i] != word.bits()) continue;
    context.heap.reclaimer().note_commit(context.store.number, word, {});
    context.heap.reclaimer().retire(word.chunk());
    victims[removed++] = victims[i];
  }
  victims.resize(removed);
}

bool remove_record(Context& context, const Key& key, SlotSnapshot seen) {
  std::vector victims{Victim{seen, key.hash}};
  remove_records(context, victims);
  return !victims.empty();
}

void shrink_index(Context& context, const Key& key) noexcept {
  try {
    context.index->shrink(key);
  } catch (const Error&) {
    // The key is gone all the same.
  }
}

}  // namespace pippin::kv
