#pragma once

#include <array>
#include <vector>

#include "kv/index/buckets.h"
#include "kv/index/context.h"
#include "kv/index/index.h"

namespace pippin::kv {

/// The hash index's directory, which maps hash suffixes to tables, and one core's cached copy of
/// it.
///
/// On the memory node, level `d` is an array with an entry for each suffix of `d` bits. A table's
/// entry is in the level of the table's depth; the entries above it are permanently marked as
/// split. A level is never moved or freed. A stale cached copy is safe, because a table that has
/// been replaced is frozen, which its readers notice.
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

  /// The bits of a hash that choose its table. A table of depth `d` uses the lowest `d` of them.
  static std::uint32_t suffix_of(std::uint64_t hash) {
    return (hash >> 10) % (std::uint64_t{1} << kMaxDepth);
  }

  explicit TableDirectory(Context& context);

  /// The cached table for this suffix, which may have been replaced since. None if there may be no
  /// table yet.
  [[gnu::always_inline]] Table guess(std::uint32_t suffix) { return guess_all().of(suffix); }

  /// What `guess` says of every suffix. It is valid until the fiber parks.
  struct Tables {
    Table of(std::uint32_t suffix) const { return first[suffix & mask]; }
    const Table* first;
    std::uint32_t mask;
  };
  [[gnu::always_inline]] Tables guess_all() {
    if (generation_ != heap_.reclaimer().generation()) [[unlikely]]
      reload();
    return {tables_.data(), mask_};
  }

  /// Reads the current entry for this suffix from the memory node, and updates the cached copy.
  Reading read(std::uint32_t suffix);

  /// The entry of a place whose level exists.
  Entry read(Place place) { return Entry{rdma::read_word(connection_, address_of(place))}; }
  rdma::RemoteAddress address_of(Place place);

  /// Whether the level exists. If not, `add_level` tries to create it in the chunk of `room`.
  bool has_level(unsigned depth);
  void add_level(unsigned depth, Reservation& room);
  static SizeClass class_of_level(unsigned depth) {
    return SizeClass::at_least(sizeof(Entry) << depth);
  }

  /// Appends the chunks of the levels to `parts`.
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

  /// The index's words in the catalog entry. The first is level 0, and word `d` holds the chunk of
  /// level `d`.
  rdma::RemoteAddress words_;
  std::array<Chunk, kMaxDepth + 1> levels_{};
  sched::LocalMutex reloading_;
};

}  // namespace pippin::kv
