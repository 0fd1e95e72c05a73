#pragma once

#include "kv/index/index.h"

namespace pippin::kv {

/// An index with a fixed slot for each of the keys "0", "1" and so on. It needs no search, so it
/// shows the bare cost of a synchronization policy.
std::unique_ptr<Index> open_array_index(Context& context);

/// The name of the area that holds the array, given `CatalogEntry::index_words`.
std::string array_area_of(rdma::RemoteAddress words);

}  // namespace pippin::kv
