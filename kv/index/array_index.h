#pragma once

#include "kv/index/index.h"

namespace pippin::kv {

/// A slot for each of the keys "0", "1" and so on, which shows the bare cost of a policy.
std::unique_ptr<Index> open_array_index(Context& context);

/// The name of its area, given `CatalogEntry::index_words`.
std::string array_area_of(rdma::RemoteAddress words);

}  // namespace pippin::kv
