#pragma once

#include "base/bytes.h"
#include "base/hash.h"
#include "base/random.h"
#include "kv/format/slot.h"

namespace pippin::kv {

/// One of the hash index's tables, or none.
///
/// A bucket is a cache line of eight slots. A group is two main buckets with a shared overflow
/// bucket between them. A table has two halves of as many groups, and a key has a group in each.
class Table {
 public:
  static constexpr std::size_t kGroupSize = 3 * kCacheLine;
  static constexpr std::size_t kGroupSlots = kGroupSize / sizeof(SlotWord);

  Table() = default;
  explicit Table(std::uint64_t bits) : bits_{bits} {}

  /// The chunk's size is a power of two: 512 bytes, 1 KiB, or from 8 KiB on. In each of these two
  /// ranges, twice the size has exactly twice the groups.
  explicit Table(Chunk chunk)
      : bits_{round_up(chunk.address().offset, kCacheLine) << kGroupBits |
              groups_per_half(chunk.size())} {}

  static std::size_t groups_per_half(std::size_t chunk_size) { return chunk_size * 21 / 8192; }

  /// The key's group in a half of so many.
  static std::uint64_t group_of(std::uint64_t hash, bool second_half, std::uint64_t groups) {
    return scale_to(second_half ? hash * 0x9e3779b97f4a7c15 : hash, groups);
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

/// A word of the hash index's directory: none, a table's chunk, the same while it is being split,
/// or split.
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
