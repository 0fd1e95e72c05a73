#pragma once

#include <deque>

#include "kv/access/write.h"
#include "kv/index/context.h"
#include "kv/index/index.h"

namespace pippin::kv {

/// The next keys of a walk over a store, with their values. It keeps its memory from one use to the
/// next.
struct Page {
  /// One without a value must be read with `get`, and may then be absent: it is long, has expired,
  /// or is held by a transaction.
  struct Entry {
    explicit Entry(std::string_view its_key) : key{its_key} {}

    std::string_view key;
    std::optional<std::string_view> value;
    std::optional<ValueView> outline;  ///< Unless it may be absent. The value may be cut short.
  };

  /// Goes to the start of the keys that `range` bounds.
  void start(const Range& range);

  void clear();

  /// Adds an entry of another page, which may then go.
  void add_copy(const Entry& entry);

  Position position;  ///< Where the next read starts.
  std::vector<Entry> entries;

  // What the entries point into, and room for the reader to work in.
  std::optional<RecordCopies> records;
  std::deque<std::string> copies;
  std::string from;
  WalkBatch walked;
};

/// Fills a page from one memory node with about `wanted` keys, perhaps with none. Parks.
void read_page(Context& context, Page& page, std::size_t wanted);

/// The same, but it reads only slots, and returns how many keys they have.
std::size_t count_page(Context& context, Page& page);

}  // namespace pippin::kv
