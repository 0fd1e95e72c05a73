#include "kv/page.h"

namespace pippin::kv {

void Page::start(const Range& range) {
  position_.number = 0;
  position_.from = std::max(range.from, range.prefix);
  position_.to = range.to;
  if (from_ = range.prefix; pass_prefix(from_) && (!range.to || from_ < *range.to))
    position_.to = from_;
  position_.is_over = position_.to && position_.from >= *position_.to;
}

void Page::read(std::size_t wanted) {
  constexpr std::size_t kMostKeys = 256;
  constexpr std::size_t kLongestRecord = 4 * kKiB;
  std::vector<Sighting>& slots = stretch_.slots;
  slots.clear();
  entries_.clear();
  from_ = position_.from;
  stretch_.wanted = std::min(wanted, kMostKeys - 1) + 1;  // The first may be below `from`.
  {
    const Heap::Pin pin{site_.heap};
    index_.walk(position_, stretch_);
    records_.fetch(slots, kLongestRecord);
  }

  for (std::size_t i = 0; i < slots.size(); ++i) {
    const RecordView record = records_[i];
    const std::string_view key = record.key();
    if (is_ordered_) {
      if (entries_.empty() ? key < from_ : key <= entries_.back().key) continue;
      if (position_.to && key >= *position_.to) break;
    }
    const SlotWord word = slots[i].word;
    Entry& entry = entries_.emplace_back(Entry{key, std::nullopt});
    if (word.is_intent() || (word.expires() && finder_.has_expired(record.expiry()))) [[unlikely]]
      continue;
    entry.outline = {true, record.value().substr(0, kLongestRecord - record.value_offset()),
                     record.expiry()};
    if (word.chunk().size() > kLongestRecord) [[unlikely]]
      continue;
    record.verify(word.chunk(), {key, site_.hash_seed});
    entry.value = record.value();
  }
}

std::size_t Page::count() {
  constexpr std::size_t kKeysAtOnce = 4096;
  stretch_.slots.clear();
  stretch_.wanted = kKeysAtOnce;
  const Heap::Pin pin{site_.heap};
  index_.walk(position_, stretch_);
  return static_cast<std::size_t>(std::ranges::count_if(stretch_.slots, [this](Sighting seen) {
    if (!seen.word.is_intent()) return true;
    const Intent intent = Intent::read(site_.connection, seen.word);
    const std::uint64_t status = rdma::read_word(site_.connection, intent.descriptor.address());
    const SlotWord word =
        status == Intent::kPending ? intent.old : intent.outcome(site_.connection, status);
    return static_cast<bool>(word.chunk());
  }));
}

}  // namespace pippin::kv
