#pragma once

#include "base/bytes.h"
#include "base/hash.h"
#include "base/random.h"
#include "kv/format/slot.h"

namespace pippin::kv {

/// One of the hash index's tables, or none.
///
/// A bucket is a cache line of eight slots. A group is two main buckets with a shared overflow
/// bucket between them. A table has two halves with the same number of groups, and a key hashes to
/// one group in each half.
class Table {
 public:
  static constexpr std::size_t kGroupSize = 3 * kCacheLine;
  static constexpr std::size_t kGroupSlots = kGroupSize / sizeof(SlotWord);

  Table() = default;
  explicit Table(std::uint64_t bits) : bits_{bits} {}

  /// The chunk's size must be a power of two: either 512 bytes or 1 KiB, or at least 8 KiB. Within
  /// each of these two ranges, doubling the size exactly doubles the number of groups.
  explicit Table(Chunk chunk)
      : bits_{round_up(chunk.address().offset, kCacheLine) << kGroupBits |
              groups_per_half(chunk.size())} {}

  static std::size_t groups_per_half(std::size_t chunk_size) { return chunk_size * 21 / 8192; }

  /// The index of the key's group within a half that has `groups` groups.
  static std::uint64_t group_of(std::uint64_t hash, bool second_half, std::uint64_t groups) {
    constexpr std::uint64_t kOdd = 0x9e3779b97f4a7c15;
    return scale_to(hash * (1 + (kOdd - 1) * static_cast<std::uint64_t>(second_half)), groups);
  }

  explicit operator bool() const { return bits_ != 0; }
  bool operator==(const Table&) const = default;
  std::uint64_t bits() const { return bits_; }
  rdma::RemoteAddress start() const { return {bits_ >> kGroupBits}; }
  std::size_t groups_per_half() const { return bits_ % (1U << kGroupBits); }
  std::size_t size() const { return 2 * groups_per_half() * kGroupSize; }

 private:
  static constexpr unsigned kGroupBits = 12;

  std::uint64_t bits_ = 0;
};

/// A word of the hash index's directory. It is in one of four states: empty, a table's chunk, a
/// table's chunk marked as splitting, or split (two tables at the next level have the keys).
class DirectoryEntry {
 public:
  DirectoryEntry() = default;
  explicit DirectoryEntry(std::uint64_t bits) : bits_{bits} {}
  explicit DirectoryEntry(Chunk table) : bits_{table.bits()} {}

  static DirectoryEntry split() { return DirectoryEntry{kSplit}; }
  DirectoryEntry splitting() const { return DirectoryEntry{bits_ | kSplitting}; }

  std::uint64_t bits() const { return bits_; }
  Chunk chunk() const { return Chunk{bits_ % (std::uint64_t{1} << Chunk::kBits)}; }
  Table table() const { return chunk() ? Table{chunk()} : Table{}; }
  bool is_split() const { return bits_ == kSplit; }
  bool is_splitting() const { return (bits_ & kSplitting) != 0; }
  bool operator==(const DirectoryEntry&) const = default;

 private:
  static constexpr std::uint64_t kSplitting = std::uint64_t{1} << 62;
  static constexpr std::uint64_t kSplit = std::uint64_t{1} << 63;

  std::uint64_t bits_ = 0;
};

}  // namespace pippin::kv
