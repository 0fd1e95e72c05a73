#include "kv/upkeep/reaper.h"

#include "kv/together.h"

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
  if (site_.replicas != nullptr) {
    pin.reset();
    remove_from_replicas(records, haul);
    return haul;
  }
  remove_victims(records, haul);
  pin.reset();
  if (!index_.needs_tidying()) return haul;
  for (const std::size_t victim : victims_) finder_.tidy(key_of(records[victim]));
  return haul;
}

Reaper::Haul Reaper::remove_expired(Expiry& next_expiry) {
  return step(/*only_expiring=*/true,
              [&](std::span<const Sighting> slots, const RecordCopies& records,
                  std::vector<std::size_t>& victims) {
                for (std::size_t i = 0; i < slots.size(); ++i) {
                  const Expiry expiry = records[i].expiry();
                  if (finder_.has_expired(expiry)) {
                    victims.push_back(i);
                  } else {
                    next_expiry = std::min(next_expiry, expiry);
                  }
                }
              });
}

void Reaper::remove_victims(const RecordCopies& records, Haul& haul) {
  std::vector<Finder::Victim> victims;
  victims.reserve(victims_.size());
  for (const std::size_t i : victims_)
    victims.push_back({stretch_.slots[i], key_of(records[i]).hash});
  finder_.remove_all(victims);
  haul.keys = victims.size();
  for (const Finder::Victim& removed : victims) haul.bytes += removed.seen.word.chunk().size();
}

void Reaper::remove_from_replicas(const RecordCopies& records, Haul& haul) {
  do_together(site_.connection.scheduler(), victims_.size(), [&](std::size_t i) {
    const RecordView record = records[victims_[i]];
    if (!site_.replicas->remove_everywhere(key_of(record), record.header().version())) return;
    ++haul.keys;
    haul.bytes += stretch_.slots[victims_[i]].word.chunk().size();
  });
}

}  // namespace pippin::kv
