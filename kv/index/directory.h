#pragma once

#include <array>
#include <vector>

#include "kv/index/buckets.h"
#include "kv/index/context.h"
#include "kv/index/index.h"

namespace pippin::kv {

/// Which table of the hash index has which keys, and one core's copy of that.
///
/// On the memory node, level `d` is an array with an entry for each suffix of `d` bits. A table's
/// entry is at its depth; those above say that they are split, for good. A level is never moved or
/// freed. The copy may be stale, since a table that has been replaced is frozen.
///
/// Calls park, and need a `Pin`.
class TableDirectory {
 public:
  static constexpr unsigned kMaxDepth = 23;

  using Entry = DirectoryEntry;

  /// Where a table is in the directory.
  struct Place {
    Place child(bool upper) const { return {depth + 1, suffix | (upper ? 1U << depth : 0)}; }
    bool operator==(const Place&) const = default;

    unsigned depth = 0;
    std::uint32_t suffix = 0;
  };

  struct Reading {
    Place place;
    Entry entry;
  };

  /// The bits of a hash that choose its table, of which as many count as the table is deep.
  static std::uint32_t suffix_of(std::uint64_t hash) {
    return (hash >> 10) % (std::uint64_t{1} << kMaxDepth);
  }

  explicit TableDirectory(Context& context);

  /// A table that has, or once had, the keys with this suffix. None if there may be no table yet.
  Table guess(std::uint32_t suffix) {
    if (generation_ != heap_.reclaimer().generation()) [[unlikely]]
      reload();
    return tables_[suffix & mask_];
  }

  /// What the memory node says now.
  Reading read(std::uint32_t suffix);

  /// The entry of a place whose level exists.
  Entry read(Place place) { return Entry{rdma::read_word(connection_, address_of(place))}; }
  rdma::RemoteAddress address_of(Place place);

  /// Whether the level exists. If not, `add_level` offers `room` for it.
  bool has_level(unsigned depth);
  void add_level(unsigned depth, Reservation& room);
  static SizeClass class_of_level(unsigned depth) {
    return SizeClass::view(sizeof(Entry) << depth);
  }

  /// Adds the chunks of the levels.
  void list_levels(std::vector<IndexPart>& parts);

 private:
  void reload();
  void read_level(unsigned depth, std::vector<Entry>& entries);
  void note(Reading reading);

  rdma::Connection& connection_;
  Heap& heap_;
  std::uint64_t generation_ = UINT64_MAX;
  std::uint32_t mask_ = 0;
  std::vector<Table> tables_{1};
  std::vector<std::uint8_t> depths_{0};

  /// The index's first word is level 0, and each later one has the chunk of its level.
  rdma::RemoteAddress words_;
  std::array<Chunk, kMaxDepth + 1> levels_{};
  sched::LocalMutex reloading_;
};

}  // namespace pippin::kv
