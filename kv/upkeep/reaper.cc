#include "kv/upkeep/reaper.h"

#include "kv/together.h"

namespace pippin::kv {

Reaper::Haul Reaper::step(bool only_expiring, Pick pick) {
  sched::Scheduler& scheduler = site_.connection.scheduler();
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
  do_together(scheduler, victims_.size(), [&](std::size_t i) {
    const Sighting seen = slots[victims_[i]];
    if (seen.word.is_frozen() || !finder_.remove(seen)) return;
    ++haul.keys;
    haul.bytes += seen.word.chunk().size();
  });
  pin.reset();

  if (!index_.needs_tidying()) return haul;
  for (const std::size_t victim : victims_) finder_.tidy(key_of(records[victim]));
  return haul;
}

}  // namespace pippin::kv
