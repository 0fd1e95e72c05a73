#pragma once

#include <deque>

#include "kv/access/write.h"
#include "kv/index/context.h"
#include "kv/index/index.h"

namespace pippin::kv {

/// The next keys of a walk over a store, with their values. It keeps its memory from one use to the
/// next.
struct Page {
  /// An entry without a `value` is a record that is long, has expired, or is locked by a
  /// transaction. Read its key with `get`, which may find the key absent.
  struct Entry {
    explicit Entry(std::string_view its_key) : key{its_key} {}

    std::string_view key;
    std::optional<std::string_view> value;
    /// Set if the key is known to be present. The value in it may be truncated.
    std::optional<ValueView> outline;
  };

  /// Positions the walk at the first key of `range`.
  void start(const Range& range);

  void clear();

  /// Adds a deep copy of an entry of another page, so that the other page may be destroyed.
  void add_copy(const Entry& entry);

  Position position;  ///< Where the next read starts.
  std::vector<Entry> entries;

  // The memory that the entries point into, and scratch space for the reader.
  std::optional<RecordCopies> records;
  std::deque<std::string> copies;
  std::string from;
  WalkBatch walked;
};

/// Fills a page from one memory node with about `wanted` keys, perhaps with none. Parks.
void read_page(Context& context, Page& page, std::size_t wanted);

/// As `read_page`, but it does not fetch the keys or values, and only returns how many keys it
/// passed.
std::size_t count_page(Context& context, Page& page);

}  // namespace pippin::kv
