#include "kv/heap/record.h"

#include <array>

#include "base/fail.h"

namespace pippin::kv {
namespace {

/// Covers the header but for its checksum. The key counts through its hash, which callers have.
[[gnu::always_inline]] inline std::uint32_t checksum_of(RecordHeader header, const Key& key,
                                                        std::string_view value) {
  constexpr std::uint64_t kOdd = 0x9e3779b97f4a7c15;
  const std::uint64_t mixed =
      ((hash_of(value) ^ key.hash) + header.value_word()) ^ (header.key_word() * kOdd);
  return static_cast<std::uint32_t>(mixed ^ (mixed >> 32));
}

[[noreturn]] void report_damage(Chunk chunk, const Key& key) {
  fail(Errc::kCorrupt,
       "the record of key {} at offset {} fails its checksum, so something else wrote to the "
       "memory node; put or erase the key to go on",
       quote(key.text), chunk.address().offset);
}

}  // namespace

Bytes encode_record(const RecordContents& contents, std::uint64_t version, rdma::Buffer& buffer) {
  const auto& [key, value, blind_overwrite] = contents;
  const RecordHeader header{key.text.size(), value.size(), blind_overwrite, version};
  const RecordHeader sealed = header.with_checksum(checksum_of(header, key, value));

  const MutableBytes record = buffer.prepare(round_up(contents.size(), SizeClass::kUnit));
  std::memset(record.last<SizeClass::kUnit>().data(), 0, SizeClass::kUnit);
  std::memcpy(record.data(), &sealed, sizeof sealed);
  copy_text(value, copy_text(key.text, reinterpret_cast<char*>(record.data()) + sizeof sealed));
  return record;
}

void RecordCopy::verify(Chunk chunk, const Key& key) const {
  const RecordHeader stored = header();
  if (record_size(stored.key_size(), stored.value_size()) > chunk.size() ||
      stored.checksum() != checksum_of(stored, key, value())) [[unlikely]] {
    report_damage(chunk, key);
  }
}

}  // namespace pippin::kv
