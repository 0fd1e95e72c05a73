#include "kv/gc/key_remover.h"

#include "kv/access/removal.h"
#include "sched/parallel_for.h"

namespace pippin::kv {

Reaper::Haul Reaper::step(bool only_expiring, Pick pick) {
  const sched::RightOfWay right_of_way{context_.connection.scheduler()};
  std::vector<Sighting>& slots = stretch_.slots;
  slots.clear();
  victims_.clear();
  RecordCopies records{context_.connection};
  Haul haul;

  std::optional<Pin> pin{context_.heap.reclaimer()};
  context_.index->walk(position_, stretch_);
  haul.ended_a_lap = position_.is_over;
  if (haul.ended_a_lap) position_ = {};
  std::erase_if(slots, [&](Sighting seen) {
    return !seen.word.has_value() || (only_expiring && !seen.word.expires());
  });
  haul.seen = slots.size();
  records.fetch_heads(slots);
  pick(slots, records, victims_);
  if (context_.options.replicas != nullptr) {
    pin.reset();
    remove_from_replicas(records, haul);
    return haul;
  }
  remove_victims(records, haul);
  pin.reset();
  if (!context_.index->needs_tidying()) return haul;
  for (const std::size_t victim : victims_) shrink_index(context_, key_of(records[victim]));
  return haul;
}

Reaper::Haul Reaper::remove_expired(Expiry& next_expiry) {
  return step(/*only_expiring=*/true,
              [&](std::span<const Sighting> slots, const RecordCopies& records,
                  std::vector<std::size_t>& victims) {
                for (std::size_t i = 0; i < slots.size(); ++i) {
                  const Expiry expiry = records[i].expiry();
                  if (context_.clock().has_passed(expiry)) {
                    victims.push_back(i);
                  } else {
                    next_expiry = std::min(next_expiry, expiry);
                  }
                }
              });
}

void Reaper::remove_victims(const RecordCopies& records, Haul& haul) {
  std::vector<Victim> victims;
  victims.reserve(victims_.size());
  for (const std::size_t i : victims_)
    victims.push_back({stretch_.slots[i], key_of(records[i]).hash});
  remove_records(context_, victims);
  haul.keys = victims.size();
  for (const Victim& removed : victims) haul.bytes += removed.seen.word.chunk().size();
}

void Reaper::remove_from_replicas(const RecordCopies& records, Haul& haul) {
  do_together(context_.connection.scheduler(), victims_.size(), [&](std::size_t i) {
    const RecordView record = records[victims_[i]];
    if (!context_.options.replicas->remove_everywhere(key_of(record), record.header().version()))
      return;
    ++haul.keys;
    haul.bytes += stretch_.slots[victims_[i]].word.chunk().size();
  });
}

}  // namespace pippin::kv
