#pragma once

#include "base/random.h"
#include "kv/format/key.h"
#include "kv/format/root.h"
#include "rdma/batch.h"

namespace pippin::kv {

/// Tells that a key which is absent twice has not been present in between, without any memory for
/// the key. Keys share the words of a table by their hash, and whoever is about to remove a key
/// first writes a new number there. `tests/models/absence.pml` checks that.
class ErasureStamp {
 public:
  /// Queues the WRITE, which no later verb of the batch overtakes. This must outlive the batch, and
  /// serves once.
  void write(rdma::Batch& batch, rdma::Connection& connection, const Root& root,
             std::uint64_t key_hash) {
    value_ = connection.core().random().next();
    batch.write(place_of(root, key_hash), bytes_of(value_));
  }

  /// It changes if the key is removed after a write that begins later; and now and then for another
  /// key. Parks.
  static std::uint64_t read(rdma::Connection& connection, const Root& root, const Key& key) {
    return rdma::read_word(connection, place_of(root, key.hash)) ^ root.history();
  }

 private:
  static rdma::RemoteAddress place_of(const Root& root, std::uint64_t key_hash) {
    const rdma::Extent table = root.erasure_stamps();
    return table.start + scale_to(key_hash, table.size / sizeof value_) * sizeof value_;
  }

  std::uint64_t value_ = 0;
};

}  // namespace pippin::kv
