#pragma once

#include "kv/store/dump.h"

namespace pippin::apps {

/// Atomically replaces the dump at `path`, and returns the number of keys in the new dump. The old
/// dump is kept under another name if the store may have lost writes since (as after a crash), if
/// the old dump is of another store, or if the store has fewer than half of `former_count` keys.
/// Parks.
std::uint64_t replace_dump(const std::string& url, const kv::Options& options,
                           const std::string& path, std::uint64_t former_count);

}  // namespace pippin::apps
