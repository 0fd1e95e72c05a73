#pragma once

#include "kv/index/index.h"

namespace pippin::kv {

/// RACE's extendible hash table: a look-up reads two windows of buckets in one round trip, and the
/// record in a second.
std::unique_ptr<Index> open_hash_index(Context& context);

}  // namespace pippin::kv
