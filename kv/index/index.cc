#include "kv/index/index.h"

#include "kv/index/array_index.h"
#include "kv/index/hash_index.h"
#include "kv/index/tree_index.h"
#include "sched/parallel_for.h"

namespace pippin::kv {

bool Index::guess(rdma::Connection& connection, std::span<Lookup> lookups, bool /*is_thorough*/,
                  std::vector<Guess>& guesses) {
  parallel_for(connection.scheduler(), lookups.size(), [&](std::size_t i) {
    if (lookups[i].state != Lookup::State::kUnknown) return;
    Probe probe{connection, RecordCopy::Needed::kWhilePinned};
    if (find(lookups[i].key, Part::kKey, probe)) {
      guesses.push_back({probe.snapshot(), static_cast<std::uint32_t>(i)});
    } else {
      lookups[i].state = Lookup::State::kAbsent;
    }
  });
  return true;
}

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
