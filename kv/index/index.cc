#include "kv/index/index.h"

#include "kv/index/array_index.h"
#include "kv/index/hash_index.h"

namespace pippin::kv {

void check_key_count(std::uint64_t keys) {
  constexpr std::uint64_t kMostKeys = std::uint64_t{1} << 40;
  if (keys <= kMostKeys) return;
  fail(Errc::kInvalidArgument, "an index cannot hold {} keys; the limit is {}", keys, kMostKeys);
}

std::vector<IndexKind> IndexKind::built_in() {
  return {{.name = "hash", .open = open_hash_index},
          {.name = "array", .open = open_array_index, .integer_keys = true}};
}

const IndexKind& IndexKind::named(std::string_view name) {
  if (const IndexKind* const kind = Indexes::find(name)) return *kind;
  fail(Errc::kInvalidArgument, "there is no index {}; choose from: {}", quote(name),
       Indexes::names());
}

}  // namespace pippin::kv
