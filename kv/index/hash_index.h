#pragma once

#include "kv/index/index.h"

namespace pippin::kv {

/// The bytes that a hash index for `keys` keys takes.
std::uint64_t hash_index_size(std::uint64_t keys);

/// RACE's hash table, of a fixed size: a look-up reads two windows of buckets in one round trip,
/// and the record in a second.
std::unique_ptr<Index> open_hash_index(rdma::Connection& connection, Heap& heap,
                                       std::uint64_t keys);

}  // namespace pippin::kv
