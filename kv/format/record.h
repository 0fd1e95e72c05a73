#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include <pippin/kv/store.h>

#include "kv/format/key.h"
#include "kv/format/slot.h"
#include "rdma/batch.h"
#include "rdma/direct.h"

namespace pippin::kv {

/// When a record expires, in milliseconds of calendar time; 0 for never.
using Expiry = std::uint64_t;

/// The start of a record; the key, the expiry if there is one, and the value follow. A published
/// record never changes, except for its replicated bit. From the lowest bit:
///  - 32 bits of checksum, 27 of value size, and one bit each for: blind overwrite, has an expiry,
///    replicated, is a copy, and (reserved) has further fields;
///  - 11 bits of key size, and 53 of a version that is unique to the write.
class RecordHeader {
 public:
  RecordHeader() = default;
  RecordHeader(std::size_t key_size, std::size_t value_size, bool blind, bool expires,
               std::uint64_t version)
      : first_{(value_size | (blind ? kBlind : 0) | (expires ? kExpires : 0)) << kChecksumBits},
        second_{key_size | version << kKeySizeBits} {}

  RecordHeader with_checksum(std::uint32_t checksum) const {
    RecordHeader sealed = *this;
    sealed.first_ |= checksum;
    return sealed;
  }

  /// The header for a record that is moved to another chunk. A move is not a new write, so it must
  /// not absorb blind writes, and the blind-overwrite bit is cleared.
  RecordHeader as_moved() const {
    RecordHeader moved = *this;
    moved.first_ &= ~(kBlind << kChecksumBits);
    return moved;
  }

  std::uint32_t checksum() const { return static_cast<std::uint32_t>(first_); }
  std::size_t key_size() const { return second_ % (1U << kKeySizeBits); }
  std::size_t value_size() const { return value_word() % kBlind; }
  std::size_t expiry_size() const { return (value_word() & kExpires) != 0 ? sizeof(Expiry) : 0; }
  std::uint64_t version() const { return second_ >> kKeySizeBits; }

  /// Whether the writer replaced a record of the same key that had no expiry, without looking at
  /// the old value.
  bool is_blind_overwrite() const { return (first_ >> kChecksumBits & kBlind) != 0; }

  /// In a cluster: whether every other copy of the key is known to be at least as new.
  bool is_replicated() const { return (first_ >> kChecksumBits & kReplicated) != 0; }

  /// In a cluster: whether the record was written to this node as a follower.
  bool is_copy() const { return (first_ >> kChecksumBits & kCopy) != 0; }
  RecordHeader as_copy() const {
    RecordHeader copy = *this;
    copy.first_ |= kCopy << kChecksumBits;
    return copy;
  }

  /// The record's first word, and the value that a CAS puts there to mark the record as replicated.
  std::uint64_t first_word() const { return first_; }
  std::uint64_t replicated_word() const { return first_ | kReplicated << kChecksumBits; }

  // The parts of the header that the checksum covers.
  std::uint64_t value_word() const {
    return first_ >> kChecksumBits & ~(kBlind | kReplicated | kCopy);
  }
  std::uint64_t key_word() const { return second_; }

 private:
  static constexpr unsigned kChecksumBits = 32;
  static constexpr unsigned kKeySizeBits = 11;
  static constexpr std::uint64_t kBlind = 1U << 27;
  static constexpr std::uint64_t kExpires = 1U << 28;
  static constexpr std::uint64_t kReplicated = 1U << 29;
  static constexpr std::uint64_t kCopy = 1U << 30;

  std::uint64_t first_ = 0;
  std::uint64_t second_ = 0;
};
static_assert(sizeof(RecordHeader) == 16);

constexpr std::size_t record_size(std::size_t key_size, std::size_t value_size) {
  return sizeof(RecordHeader) + key_size + value_size;
}

/// Covers the key through its hash, which callers have already computed.
[[gnu::always_inline]] inline std::uint32_t checksum_of(RecordHeader header, std::uint64_t key_hash,
                                                        Expiry expiry, std::string_view value) {
  constexpr std::uint64_t kOdd = 0x9e3779b97f4a7c15;
  const std::uint64_t mixed =
      ((hash_of(value) ^ key_hash) + header.value_word() + expiry) ^ (header.key_word() * kOdd);
  return static_cast<std::uint32_t>(mixed ^ (mixed >> 32));
}

/// The largest value that a record can hold. Only a lock record goes past `kMaxValueSize`.
inline constexpr std::size_t kMaxRecordValue = 119 * kMiB;

/// What a new record is to hold.
struct RecordContents {
  const Key& key;
  std::string_view value;
  bool blind_overwrite = false;
  Expiry expiry = 0;
  SlotWord::Marks kind = SlotWord::kPlain;  ///< Or `kIntent`, `kTombstone` or a `LockState`.
  std::uint64_t version = kAbsent;          ///< Set this to keep the version of an earlier write.
  bool is_copy = false;

  std::size_t size() const {
    return record_size(key.text.size(), value.size()) + (expiry != 0 ? sizeof expiry : 0);
  }
  SlotWord::Marks marks() const {
    return kind == SlotWord::kPlain && expiry != 0 ? SlotWord::kExpires : kind;
  }
};

/// Writes a record into `buffer`, padded with zeros to a multiple of 16 bytes, and returns the
/// padded bytes.
Bytes encode_record(const RecordContents& contents, std::uint64_t version, rdma::Buffer& buffer);

/// The fields of a record in local memory, as far as it has been read.
class RecordView {
 public:
  explicit RecordView(const std::byte* data) : data_{data} {}

  const std::byte* data() const { return data_; }

  RecordHeader header() const { return load<RecordHeader>(data_); }
  std::string_view key() const {
    return as_text({data_ + sizeof(RecordHeader), header().key_size()});
  }
  Expiry expiry() const {
    return header().expiry_size() != 0 ? load<Expiry>(data_ + record_size(key().size(), 0)) : 0;
  }
  std::size_t value_offset() const { return record_size(key().size(), header().expiry_size()); }
  std::string_view value() const {
    return as_text({data_ + value_offset(), header().value_size()});
  }
  std::size_t size() const { return value_offset() + header().value_size(); }

  /// Whether the whole record, which was read from `chunk`, fits the chunk and matches its
  /// checksum.
  [[gnu::always_inline]] bool is_sound(Chunk chunk, std::uint64_t key_hash) const {
    const RecordHeader copy = header();
    const std::size_t offset = record_size(copy.key_size(), copy.expiry_size());
    if (offset + copy.value_size() > chunk.size()) [[unlikely]]
      return false;
    const Expiry time = copy.expiry_size() != 0 ? load<Expiry>(data_ + offset - sizeof time) : 0;
    return copy.checksum() ==
           checksum_of(copy, key_hash, time, as_text({data_ + offset, copy.value_size()}));
  }

  /// Throws `Errc::kCorrupt` unless `is_sound`.
  [[gnu::always_inline]] void verify(Chunk chunk, const Key& key) const {
    if (!is_sound(chunk, key.hash)) [[unlikely]]
      report_damage(chunk, key);
  }

 private:
  [[noreturn]] static void report_damage(Chunk chunk, const Key& key);

  const std::byte* data_;
};

/// How much of a record a reader needs.
enum class Part {
  kKey,     ///< Just enough to tell whether the record has the wanted key.
  kHeader,  ///< Everything but the value.
  kWhole,
};

/// A record that has been read.
class RecordCopy {
 public:
  /// A record longer than this is read whole only after a short READ has confirmed its key.
  static constexpr std::size_t kLongestGuess = 16 * kKiB;

  /// For how long the caller will use the record.
  enum class Needed {
    kForGood,
    kWhilePinned,  ///< The record of an embedded node, which fences nobody, is then not copied.
  };

  explicit RecordCopy(rdma::Connection& connection, Needed needed = Needed::kForGood)
      : connection_{connection},
        borrows_{needed == Needed::kWhilePinned && connection.traits().is_embedded},
        buffer_{connection.buffers()} {}

  /// How many bytes to read of the record that `word` points to. 0 if the chunk is too small for
  /// the key.
  [[gnu::always_inline]] static std::size_t bytes_to_read(SlotWord word, const Key& key,
                                                          Part part) {
    const std::size_t whole = word.chunk().size();
    const std::size_t before_value = round_up(
        record_size(key.text.size(), word.expires() ? sizeof(Expiry) : 0), SizeClass::kUnit);
    return whole < before_value ? 0 : part == Part::kWhole ? whole : before_value;
  }

  /// Reads the record that `word` points to, and returns whether its key is `key`. The caller must
  /// still hold the `Pin` under which it read `word`. Parks. Throws `Errc::kCorrupt`.
  [[gnu::always_inline]] bool fetch(SlotWord word, const Key& key, Part part) {
    return connection_.is_mapped() ? fetch_mapped(word, key, part) : fetch_by_verb(word, key, part);
  }

  /// `fetch`, for a caller that knows the connection to be mapped.
  [[gnu::always_inline]] bool fetch_mapped(SlotWord word, const Key& key, Part part) {
    const std::size_t length = bytes_to_read(word, key, part);
    if (length == 0) [[unlikely]]
      return false;
    data_ = rdma::borrow(connection_, word.chunk().address(), length);
    if (!borrows_ && !keep(key, length)) return false;
    return accept(word, key, part);
  }

  /// The two halves of `fetch`, for a caller that has other READs for the same batch. Each returns
  /// false if the record belongs to another key.
  [[gnu::always_inline]] bool request(rdma::Batch& batch, SlotWord word, const Key& key,
                                      Part part) {
    const std::size_t length = bytes_to_read(word, key, part);
    if (length == 0) return false;
    batch.read(word.chunk().address(), buffer_.prepare(length));
    data_ = buffer_.data();
    return true;
  }

  [[gnu::always_inline]] bool accept(SlotWord word, const Key& key, Part part) const {
    if (!same_text(key.text, view().key())) return false;
    if (part == Part::kWhole) view().verify(word.chunk(), key);
    return true;
  }

  /// The view's value is valid only after a fetch of `Part::kWhole`.
  RecordView view() const { return RecordView{data_}; }

  /// Takes the place of a fetch, for a record that the caller has in memory.
  void assume(RecordView record) { data_ = record.data(); }

 private:
  [[gnu::always_inline]] bool fetch_by_verb(SlotWord word, const Key& key, Part part) {
    if (part == Part::kWhole && word.chunk().size() > kLongestGuess) [[unlikely]] {
      if (!fetch_key(word, key)) return false;
    }
    rdma::Batch batch{connection_};
    if (!request(batch, word, key, part)) return false;
    batch.wait();
    return accept(word, key, part);
  }

  bool fetch_key(SlotWord word, const Key& key);
  /// Replaces a view by a copy. Returns false, without a copy, for a long record of another key.
  bool keep(const Key& key, std::size_t length);

  rdma::Connection& connection_;
  const std::byte* data_ = nullptr;
  bool borrows_;
  rdma::Buffer buffer_;
};

/// Local copies of the starts of many records, read in one round trip. As for `RecordCopy`, the
/// slots must have been seen under the caller's `Pin`.
class RecordCopies {
 public:
  /// Enough for any record's key and expiry.
  static constexpr std::size_t kLongestHead = record_size(kMaxKeySize, SizeClass::kUnit);

  explicit RecordCopies(rdma::Connection& connection)
      : connection_{connection}, buffer_{connection.buffers()} {}

  /// Reads up to `most` bytes of each record. `most` must be at least `kLongestHead`. Throws
  /// `Errc::kCorrupt` if a key does not fit its chunk.
  void fetch(std::span<const SlotSnapshot> slots, std::size_t most);

  /// Reads each record at least up to the start of its value.
  void fetch_heads(std::span<const SlotSnapshot> slots);

  RecordView operator[](std::size_t index) const {
    return RecordView{buffer_.data() + offsets_[index]};
  }

  /// The bytes that were read of one record.
  MutableBytes bytes_of(std::size_t index) const {
    return all_.subspan(offsets_[index], offsets_[index + 1] - offsets_[index]);
  }

 private:
  /// Returns the index of the first record whose key or expiry was cut short, or `slots.size()` if
  /// there is none.
  std::size_t read(std::span<const SlotSnapshot> slots, std::size_t most);

  rdma::Connection& connection_;
  rdma::Buffer buffer_;
  MutableBytes all_;
  std::vector<std::size_t> offsets_;
};

}  // namespace pippin::kv
