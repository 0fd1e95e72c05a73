#pragma once

#include <vector>

#include "kv/index/context.h"
#include "kv/index/directory.h"

namespace pippin::kv {

/// Replaces a table of the hash index: by a table of twice the size, by two tables once it has the
/// largest size, or by a copy.
///
/// The builder freezes every slot, writes the new tables, and commits by a CAS on the table's
/// directory entry. Nothing is locked, so any client that finds a frozen slot may do the same, and
/// the first CAS wins. Until then readers keep reading the frozen slots, and writers of other
/// tables are not affected.
class TableBuilder {
 public:
  TableBuilder(Context& context, TableDirectory& directory);

  /// The size of the first table. Small nodes get small tables.
  static std::size_t smallest_size(std::uint64_t region_size);

  /// Grows the table that `seen` names, or creates the first table. May return without doing so if
  /// another fiber or client has grown it, or has just begun to. If another client began earlier,
  /// which `is_frozen` may indicate, that client first gets some time to finish. Call without a
  /// `Pin`.
  void grow(TableDirectory::Reading seen, bool is_frozen);

  /// As `Index::move`.
  bool copy(Chunk table, std::uint32_t suffix);

 private:
  using Entry = TableDirectory::Entry;
  using Reading = TableDirectory::Reading;

  class Frozen;

  /// A table that a fiber of this core is growing, and the other fibers that wait for it.
  struct Growth {
    TableDirectory::Place place;
    sched::WaitList waiting;
  };

  bool is_current(Reading seen) {
    return directory_.read(seen.place).chunk() == seen.entry.chunk();
  }
  bool is_first_to_freeze(Table table);
  bool seems_to_be_freezing(Reading seen);
  bool await_other_client(Reading seen);
  void add_level(unsigned depth);
  void enlarge(Reading seen, std::size_t size, bool is_helper);
  void split(Reading seen, bool is_helper);
  bool publish(TableDirectory::Place place, Entry expected, Reservation& room, Bytes image);

  Context& context_;
  TableDirectory& directory_;
  std::size_t smallest_;
  std::size_t largest_;
  std::vector<Growth*> under_way_;
};

}  // namespace pippin::kv
