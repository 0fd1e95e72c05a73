#include "kv/index/index.h"

#include "kv/index/array_index.h"
#include "kv/index/hash_index.h"
#include "kv/index/tree_index.h"

namespace pippin::kv {

std::vector<IndexKind> IndexKind::built_in() {
  return {{.name = "hash", .open = open_hash_index},
          {.name = "tree", .open = open_tree_index, .is_ordered = true},
          {.name = "array", .open = open_array_index, .integer_keys = true}};
}

const IndexKind& IndexKind::named(std::string_view name) {
  if (const IndexKind* const kind = Indexes::find(name)) return *kind;
  fail(Errc::kInvalidArgument, "there is no index {}; choose from: {}", quote(name),
       Indexes::names());
}

}  // namespace pippin::kv
