#include "kv/gc/key_remover.h"

#include "kv/access/removal.h"
#include "sched/parallel_for.h"

namespace pippin::kv {

KeyRemover::Progress KeyRemover::step(bool only_expiring, Pick pick) {
  context_.heap.reclaimer().check_not_stopping();
  const sched::PriorityBoost priority_boost{context_.connection.scheduler()};
  std::vector<SlotSnapshot>& slots = walked_.slots;
  slots.clear();
  victims_.clear();
  RecordCopies records{context_.connection};
  Progress progress;

  std::optional<Pin> pin{context_.heap.reclaimer()};
  context_.index->walk(position_, walked_);
  progress.ended_a_lap = position_.is_over;
  if (progress.ended_a_lap) position_ = {};
  std::erase_if(slots, [&](SlotSnapshot seen) {
    return !seen.word.has_value() || (only_expiring && !seen.word.expires());
  });
  progress.seen = slots.size();
  records.fetch_heads(slots);
  pick(slots, records, victims_);
  if (context_.options.replicas != nullptr) {
    pin.reset();
    remove_from_replicas(records, progress);
    return progress;
  }
  remove_victims(records, progress);
  pin.reset();
  if (!context_.index->can_shrink()) return progress;
  for (const std::size_t victim : victims_) shrink_index(context_, key_of(records[victim]));
  return progress;
}

KeyRemover::Progress KeyRemover::remove_expired(Expiry& next_expiry) {
  return step(/*only_expiring=*/true,
              [&](std::span<const SlotSnapshot> slots, const RecordCopies& records,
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

void KeyRemover::remove_victims(const RecordCopies& records, Progress& progress) {
  std::vector<Victim> victims;
  victims.reserve(victims_.size());
  for (const std::size_t i : victims_)
    victims.push_back({walked_.slots[i], key_of(records[i]).hash});
  remove_records(context_, victims);
  progress.keys = victims.size();
  for (const Victim& removed : victims) progress.bytes += removed.seen.word.chunk().size();
}

void KeyRemover::remove_from_replicas(const RecordCopies& records, Progress& progress) {
  parallel_for(context_.connection.scheduler(), victims_.size(), [&](std::size_t i) {
    const RecordView record = records[victims_[i]];
    if (!context_.options.replicas->remove_everywhere(key_of(record), record.header().version()))
      return;
    ++progress.keys;
    progress.bytes += walked_.slots[victims_[i]].word.chunk().size();
  });
}

}  // namespace pippin::kv
