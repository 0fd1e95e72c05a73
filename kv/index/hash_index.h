#pragma once

#include "kv/index/index.h"

namespace pippin::kv {

/// RACE's extendible hash table: a look-up reads the key's home bucket in one round trip, and the
/// record in a second. After a miss it reads both of the key's windows of buckets.
std::unique_ptr<Index> open_hash_index(Context& context);

}  // namespace pippin::kv
