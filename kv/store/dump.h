#pragma once

#include <pippin/kv/store.h>

#include "kv/gc/snapshot_file.h"

// Dumps a store's keys to a file, and restores them. The file does not depend on the index, the
// memory node or the cluster. Calls park.
namespace pippin::kv {

struct DumpFigures {
  std::uint64_t keys = 0;
  std::uint64_t history = 0;  ///< As in `SnapshotHeader`.
};

/// Dumps the store that `options` name, on a node or a cluster, as it is at a single moment during
/// the call. `before_commit` is called when the only step left is to replace the file `name`.
DumpFigures dump_store(std::string_view url, const Options& options, SnapshotFolder& folder,
                       const std::string& name,
                       FunctionRef<void(const DumpFigures&)> before_commit);

/// Reads the whole file. Throws if the file is damaged, or if `restore_store` could not tell which
/// of its keys belong to `store`.
void check_dump(SnapshotFolder& folder, const std::string& name, std::string_view store);

/// Puts the file's unexpired keys into `target`, and returns their number. If the file is a node's
/// checkpoint with several stores, only the keys of the store named `store` are restored.
std::uint64_t restore_store(const Store& target, SnapshotFolder& folder, const std::string& name,
                            std::string_view store);

}  // namespace pippin::kv
