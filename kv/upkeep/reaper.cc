#include "kv/upkeep/reaper.h"

namespace pippin::kv {

Reaper::Haul Reaper::step(bool only_expiring, Pick pick) {
  const sched::RightOfWay right_of_way{site_.connection.scheduler()};
  std::vector<Sighting>& slots = stretch_.slots;
  slots.clear();
  victims_.clear();
  RecordCopies records{site_.connection};
  Haul haul;

  std::optional<Heap::Pin> pin{site_.heap};
  index_.walk(position_, stretch_);
  haul.ended_a_lap = position_.is_over;
  if (haul.ended_a_lap) position_ = {};
  std::erase_if(slots, [&](Sighting seen) {
    return !seen.word.has_value() || (only_expiring && !seen.word.expires());
  });
  haul.seen = slots.size();
  records.fetch_heads(slots);
  pick(slots, records, victims_);
  remove_victims(haul);
  pin.reset();

  if (!index_.needs_tidying()) return haul;
  for (const std::size_t victim : victims_) finder_.tidy(key_of(records[victim]));
  return haul;
}

void Reaper::remove_victims(Haul& haul) {
  std::vector<std::uint64_t> found(victims_.size());
  rdma::Batch batch{site_.connection};
  for (std::size_t i = 0; i < victims_.size(); ++i) {
    const auto [slot, word] = stretch_.slots[victims_[i]];
    if (word.is_frozen()) continue;
    batch.compare_and_swap(slot, word.bits(), index_.emptied(word).bits(), found[i]);
  }
  batch.wait();
  for (std::size_t i = 0; i < victims_.size(); ++i) {
    const SlotWord word = stretch_.slots[victims_[i]].word;
    if (found[i] != word.bits()) continue;
    site_.heap.retire(word.chunk());
    ++haul.keys;
    haul.bytes += word.chunk().size();
  }
}

}  // namespace pippin::kv
