#include "kv/format/record.h"

#include "base/fail.h"

namespace pippin::kv {
void RecordView::report_damage(Chunk chunk, const Key& key) {
  fail(Errc::kCorrupt,
       "the record of key {} at offset {} fails its checksum, so something else wrote to the "
       "memory node; put or erase the key to go on",
       quote(key.text), chunk.address().offset);
}

Bytes encode_record(const RecordContents& contents, std::uint64_t version, rdma::Buffer& buffer) {
  const auto& [key, value, blind_overwrite, expiry, kind, kept_version, is_copy] = contents;
  if (kept_version != kAbsent) version = kept_version;
  const RecordHeader header{key.text.size(), value.size(), blind_overwrite, expiry != 0, version};
  const RecordHeader sealed = (is_copy ? header.as_copy() : header)
                                  .with_checksum(checksum_of(header, key.hash, expiry, value));

  const MutableBytes record = buffer.prepare(round_up(contents.size(), SizeClass::kUnit));
  std::memset(record.last<SizeClass::kUnit>().data(), 0, SizeClass::kUnit);
  std::memcpy(record.data(), &sealed, sizeof sealed);
  char* rest = copy_text(key.text, reinterpret_cast<char*>(record.data()) + sizeof sealed);
  if (expiry != 0) [[unlikely]] {
    std::memcpy(rest, &expiry, sizeof expiry);
    rest += sizeof expiry;
  }
  copy_text(value, rest);
  return record;
}

bool RecordCopy::keep(const Key& key, std::size_t length) {
  const bool is_worth_copying = length <= kLongestGuess || same_text(key.text, view().key());
  if (is_worth_copying) {
    const MutableBytes copy = buffer_.prepare(length);
    rdma::cpu::read(data_, copy);
    data_ = copy.data();
  }
  connection_.check_access();
  return is_worth_copying;
}

bool RecordCopy::fetch_key(SlotWord word, const Key& key) {
  rdma::Batch batch{connection_};
  if (!request(batch, word, key, Part::kKey)) return false;
  batch.wait();
  return accept(word, key, Part::kKey);
}

std::size_t RecordCopies::read(std::span<const SlotSnapshot> slots, std::size_t most) {
  offsets_.resize(slots.size() + 1);
  for (std::size_t i = 0; i < slots.size(); ++i) {
    offsets_[i + 1] = offsets_[i] + std::min(slots[i].word.chunk().size(), most);
  }
  all_ = buffer_.prepare(offsets_.back());
  rdma::Batch batch{connection_};
  for (std::size_t i = 0; i < slots.size(); ++i) {
    batch.read(slots[i].word.chunk().address(), bytes_of(i));
  }
  // Send a large batch at once, so that the copies are still in the L1 cache when the caller reads
  // them.
  constexpr std::size_t kRecordsWorthADoorbell = 32;
  if (slots.size() >= kRecordsWorthADoorbell) batch.hurry();
  batch.wait();

  std::size_t whole = 0;
  while (whole < slots.size() && (*this)[whole].value_offset() <= bytes_of(whole).size()) ++whole;
  return whole;
}

void RecordCopies::fetch(std::span<const SlotSnapshot> slots, std::size_t most) {
  const std::size_t whole = read(slots, most);
  if (whole == slots.size()) return;
  fail(Errc::kCorrupt,
       "the record at offset {} is damaged, so something else wrote to the memory node; restart it",
       slots[whole].word.chunk().address().offset);
}

void RecordCopies::fetch_heads(std::span<const SlotSnapshot> slots) {
  constexpr std::size_t kUsualHead = 64;
  if (read(slots, kUsualHead) != slots.size()) fetch(slots, kLongestHead);
}

}  // namespace pippin::kv
