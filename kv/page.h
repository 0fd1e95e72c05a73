#pragma once

#include "kv/finder.h"
#include "kv/sync/write.h"

namespace pippin::kv {

/// The next keys of a walk over a store, with their values. It keeps its memory from one use to the
/// next.
class Page {
 public:
  /// One without a value must be read with `get`, and may then be absent: it is long, has expired,
  /// or is held by a transaction.
  struct Entry {
    std::string_view key;
    std::optional<std::string_view> value;
    std::optional<Holding> outline{};  ///< Unless it may be absent. The value may be cut short.
  };

  Page(const IndexSite& site, Index& index, bool is_ordered, const Finder& finder)
      : site_{site},
        index_{index},
        is_ordered_{is_ordered},
        finder_{finder},
        records_{site.connection} {}

  /// Goes to the start of the keys that `range` bounds.
  void start(const Range& range);

  /// Where the next read starts.
  Position& position() { return position_; }

  /// Reads about `wanted` keys, or as many as suits it; perhaps none. Parks.
  void read(std::size_t wanted);

  /// Reads only slots, and returns how many keys they have. Parks.
  std::size_t count();

  std::span<const Entry> entries() const { return entries_; }

 private:
  const IndexSite& site_;
  Index& index_;
  bool is_ordered_;
  const Finder& finder_;
  Position position_;
  std::string from_;
  Stretch stretch_;
  RecordCopies records_;
  std::vector<Entry> entries_;
};

}  // namespace pippin::kv
