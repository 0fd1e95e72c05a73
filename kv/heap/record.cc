#include "kv/heap/record.h"

#include <array>

#include "base/fail.h"

#ifdef PIPPIN_XXH_DISPATCH
// Its header cannot be included beside the inline definitions.
extern "C" std::uint64_t XXH3_64bits_dispatch(const void* data, std::size_t size);  // NOLINT
#endif

namespace pippin::kv {
namespace {

std::uint64_t hash_of(std::string_view value) {
#ifdef PIPPIN_XXH_DISPATCH
  if (value.size() > XXH3_MIDSIZE_MAX) return XXH3_64bits_dispatch(value.data(), value.size());
#endif
  return XXH3_64bits(value.data(), value.size());
}

/// The key counts through its hash, which every caller has already.
[[gnu::always_inline]] inline std::uint32_t checksum_of(RecordHeader header, const Key& key,
                                                        std::string_view value) {
  constexpr std::uint64_t kOdd = 0x9e3779b97f4a7c15;
  header.checksum = 0;
  const auto words = std::bit_cast<std::array<std::uint64_t, 2>>(header);
  const std::uint64_t mixed = ((hash_of(value) ^ key.hash) + words[0]) ^ (words[1] * kOdd);
  return static_cast<std::uint32_t>(mixed ^ (mixed >> 32));
}

}  // namespace

Bytes encode_record(const RecordContents& contents, std::uint64_t version, rdma::Buffer& buffer) {
  const auto& [key, value, blind_overwrite] = contents;
  RecordHeader header{.checksum = 0,
                      .value_size = value.size(),
                      .blind_overwrite = blind_overwrite,
                      .reserved = 0,
                      .key_size = key.text.size(),
                      .version = version};
  header.checksum = checksum_of(header, key, value);

  const MutableBytes record = buffer.prepare(round_up(contents.size(), SizeClass::kUnit));
  std::memset(record.last<SizeClass::kUnit>().data(), 0, SizeClass::kUnit);
  std::memcpy(record.data(), &header, sizeof header);
  char* const text = reinterpret_cast<char*>(record.data()) + sizeof header;
  value.copy(text + key.text.copy(text, key.text.size()), value.size());
  return record;
}

void RecordCopy::verify(Chunk chunk, const Key& key) const {
  const RecordHeader stored = header();
  if (record_size(stored.key_size, stored.value_size) > chunk.size() ||
      stored.checksum != checksum_of(stored, key, value())) [[unlikely]] {
    fail(Errc::kCorrupt,
         "the record of key {} at offset {} fails its checksum, so something else wrote to the "
         "memory node; put or erase the key to go on",
         quote(key.text), chunk.address().offset);
  }
}

}  // namespace pippin::kv
