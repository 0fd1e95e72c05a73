#include "kv/access/page.h"

#include "kv/access/write_step.h"
#include "kv/format/intent.h"

namespace pippin::kv {

void Page::start(const Range& range) {
  position.number = 0;
  position.from = std::max(range.from, range.prefix);
  position.to = range.to;
  if (from = range.prefix; pass_prefix(from) && (!range.to || from < *range.to)) position.to = from;
  position.is_over = position.to && position.from >= *position.to;
}

void Page::clear() {
  entries.clear();
  copies.clear();
  walked.slots.clear();
}

void Page::add_copy(const Entry& entry) {
  const std::string_view both =
      copies.emplace_back(entry.key).append(entry.outline.value_or(ValueView{}).value);
  Entry& copy = entries.emplace_back(entry);
  copy.key = both.substr(0, entry.key.size());
  if (copy.outline) copy.outline->value = both.substr(entry.key.size());
  if (copy.value) copy.value = both.substr(entry.key.size());
}

void read_page(Context& context, Page& page, std::size_t wanted) {
  constexpr std::size_t kMostKeys = 256;
  constexpr std::size_t kLongestRecord = 4 * kKiB;
  const std::vector<SlotSnapshot>& slots = page.walked.slots;
  std::vector<Page::Entry>& entries = page.entries;
  RecordCopies& records = page.records ? *page.records : page.records.emplace(context.connection);
  page.clear();
  page.from = page.position.from;
  // One extra, because the first key may be below `from`.
  page.walked.wanted = std::min(wanted, kMostKeys - 1) + 1;
  {
    const Pin pin{context.heap.reclaimer()};
    context.index->walk(page.position, page.walked);
    records.fetch(slots, kLongestRecord);
  }

  for (std::size_t i = 0; i < slots.size(); ++i) {
    const RecordView record = records[i];
    const std::string_view key = record.key();
    if (context.store.index->is_ordered) {
      if (entries.empty() ? key < page.from : !comes_before(entries.back().key, key)) continue;
      if (page.position.to && key >= *page.position.to) break;
    }
    const SlotWord word = slots[i].word;
    Page::Entry& entry = entries.emplace_back(key);
    if (!word.has_value() || (word.expires() && context.clock().has_passed(record.expiry())))
        [[unlikely]]
      continue;
    entry.outline = {.is_present = true,
                     .value = record.value().substr(0, kLongestRecord - record.value_offset()),
                     .expiry = record.expiry(),
                     .is_replicated = record.header().is_replicated()};
    if (word.chunk().size() > kLongestRecord) [[unlikely]]
      continue;
    record.verify(word.chunk(), {key, context.store.hash_seed});
    entry.value = record.value();
  }
}

std::size_t count_page(Context& context, Page& page) {
  constexpr std::size_t kKeysAtOnce = 4096;
  page.clear();
  page.walked.wanted = kKeysAtOnce;
  const Pin pin{context.heap.reclaimer()};
  context.index->walk(page.position, page.walked);
  return static_cast<std::size_t>(
      std::ranges::count_if(page.walked.slots, [&context](SlotSnapshot seen) {
        if (!seen.word.is_intent()) return true;
        const Intent intent = Intent::read(context.connection, seen.word);
        const std::uint64_t status =
            rdma::read_word(context.connection, intent.descriptor.address());
        const SlotWord word =
            status == Intent::kPending ? intent.old : intent.outcome(context.connection, status);
        return static_cast<bool>(word.chunk());
      }));
}

}  // namespace pippin::kv
