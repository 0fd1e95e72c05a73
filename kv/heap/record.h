#pragma once

#include <cstdint>
#include <string_view>

#include <pippin/kv/store.h>

#include "kv/heap/chunk.h"
#include "kv/key.h"
#include "rdma/batch.h"

namespace pippin::kv {

/// The start of a record; the key and the value follow. A record never changes once it is
/// published. From the lowest bit:
///  - 32 bits of checksum, 27 of value size, 1 that marks a blind overwrite, and 4 that are
///    reserved to announce optional fields, such as an expiry time;
///  - 11 bits of key size, and 53 of a version that is unique to the write.
class RecordHeader {
 public:
  RecordHeader() = default;
  RecordHeader(std::size_t key_size, std::size_t value_size, bool blind, std::uint64_t version)
      : first_{(value_size | (blind ? kBlind : 0)) << kChecksumBits},
        second_{key_size | version << kKeySizeBits} {}

  RecordHeader with_checksum(std::uint32_t checksum) const {
    RecordHeader sealed = *this;
    sealed.first_ |= checksum;
    return sealed;
  }

  std::uint32_t checksum() const { return static_cast<std::uint32_t>(first_); }
  std::size_t key_size() const { return second_ % (1U << kKeySizeBits); }
  std::size_t value_size() const { return value_word() % kBlind; }

  /// Whether its writer replaced a record of the same key without looking at that one's value.
  bool is_blind_overwrite() const { return (value_word() & kBlind) != 0; }

  // All that the checksum covers.
  std::uint64_t value_word() const { return first_ >> kChecksumBits; }
  std::uint64_t key_word() const { return second_; }

 private:
  static constexpr unsigned kChecksumBits = 32;
  static constexpr unsigned kKeySizeBits = 11;
  static constexpr std::uint64_t kBlind = 1U << 27;

  std::uint64_t first_ = 0;
  std::uint64_t second_ = 0;
};
static_assert(sizeof(RecordHeader) == 16);

constexpr std::size_t record_size(std::size_t key_size, std::size_t value_size) {
  return sizeof(RecordHeader) + key_size + value_size;
}

/// What a new record is to hold.
struct RecordContents {
  const Key& key;
  std::string_view value;
  bool blind_overwrite = false;

  std::size_t size() const { return record_size(key.text.size(), value.size()); }
};

/// Writes a record, and zeros to the next multiple of 16 bytes, into `buffer`. Returns them.
Bytes encode_record(const RecordContents& contents, std::uint64_t version, rdma::Buffer& buffer);

/// How much of a record a reader needs.
enum class Part { kKey, kWhole };

/// A local copy of a record.
class RecordCopy {
 public:
  explicit RecordCopy(rdma::Connection& connection)
      : connection_{connection}, buffer_{connection.buffers()} {}

  /// Reads the record in `chunk`, and returns whether it is `key`'s. The caller must have found the
  /// chunk under the `Pin` that it still holds. Parks. Throws `Errc::kCorrupt`.
  [[gnu::always_inline]] bool fetch(Chunk chunk, const Key& key, Part part) {
    const std::size_t through_key = round_up(record_size(key.text.size(), 0), SizeClass::kUnit);
    if (chunk.size() < through_key) return false;
    rdma::Batch batch{connection_};
    batch.read(chunk.address(), buffer_.prepare(part == Part::kKey ? through_key : chunk.size()));
    batch.wait();
    if (!holds(key)) return false;
    if (part == Part::kWhole) verify(chunk, key);
    return true;
  }

  RecordHeader header() const { return load<RecordHeader>(buffer_.data()); }

  /// Only after fetching `Part::kWhole`.
  std::string_view value() const {
    return as_text({buffer_.data() + record_size(header().key_size(), 0), header().value_size()});
  }

 private:
  bool holds(const Key& key) const {
    return same_text(key.text,
                     as_text({buffer_.data() + sizeof(RecordHeader), header().key_size()}));
  }

  void verify(Chunk chunk, const Key& key) const;

  rdma::Connection& connection_;
  rdma::Buffer buffer_;
};

}  // namespace pippin::kv
