#pragma once

#include "kv/store/dump.h"

namespace pippin::apps {

/// Replaces the dump at `path` in one step, and returns how many keys the new one has. It keeps the
/// old one beside it if the store has gone back in time since, or has lost half of the
/// `former_count` keys. Parks.
std::uint64_t replace_dump(const std::string& url, const kv::Options& options,
                           const std::string& path, std::uint64_t former_count);

}  // namespace pippin::apps
