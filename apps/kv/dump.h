#pragma once

#include <string>

#include <pippin/kv/store.h>

// A store's keys in a file that depends on no index, memory node or cluster. Each returns how many
// keys it has moved, and parks.
namespace pippin::apps {

/// While other clients work on, as a cursor would. The file is replaced in one step.
/// It keeps a copy of the last dump if that had over twice as many, as `former_count` says.
std::uint64_t dump_store(const kv::Store& store, const std::string& path,
                         std::uint64_t former_count);

/// Reads the whole file, and throws unless it is sound.
std::uint64_t check_dump(const std::string& path);

/// Puts the keys that have not expired.
std::uint64_t restore_store(const kv::Store& store, const std::string& path);

}  // namespace pippin::apps
