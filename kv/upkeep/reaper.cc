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
  std::vector<Sighting> seen;
  seen.reserve(victims_.size());
  for (const std::size_t victim : victims_) seen.push_back(stretch_.slots[victim]);
  finder_.remove_all(seen);
  haul.keys = seen.size();
  for (const Sighting removed : seen) haul.bytes += removed.word.chunk().size();
}

}  // namespace pippin::kv
