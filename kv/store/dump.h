#pragma once

#include <pippin/kv/store.h>

#include "kv/gc/snapshot_file.h"

// A store's keys in a file that depends on no index, memory node or cluster. Calls park.
namespace pippin::kv {

struct DumpFigures {
  std::uint64_t keys = 0;
  std::uint64_t history = 0;  ///< As in `SnapshotHeader`.
};

/// Writes the store that `options` name, on a node or a cluster, as it is at one moment of the
/// call. `before_commit` is called when nothing is left but to replace the file of that name.
DumpFigures dump_store(std::string_view url, const Options& options, SnapshotFolder& folder,
                       const std::string& name,
                       FunctionRef<void(const DumpFigures&)> before_commit);

/// Reads the whole file, and throws unless it is sound, and `restore_store` can tell which keys are
/// meant for `store`.
void check_dump(SnapshotFolder& folder, const std::string& name, std::string_view store);

/// Puts the keys that have not expired, and returns how many. Of a node's checkpoint with several
/// stores, it takes those of the one that is called `store`.
std::uint64_t restore_store(const Store& target, SnapshotFolder& folder, const std::string& name,
                            std::string_view store);

}  // namespace pippin::kv
