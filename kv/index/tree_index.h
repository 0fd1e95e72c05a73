#pragma once

#include "kv/index/index.h"

namespace pippin::kv {

/// SMART's adaptive radix tree, for keys of any bytes and any length. A leaf is an ordinary record.
///
/// One CAS adds a child, or puts a new node above a leaf or another node. A node that is full or
/// nearly empty is frozen, and then replaced by a CAS on its parent's slot. Nothing is locked: any
/// client that finds a frozen slot finishes the replacement.
std::unique_ptr<Index> open_tree_index(Context& context);

}  // namespace pippin::kv
