#pragma once

#include "base/random.h"
#include "kv/format/key.h"
#include "kv/format/root.h"
#include "rdma/batch.h"

namespace pippin::kv {

/// Proves that a key which was seen absent twice was not present in between, without keeping any
/// memory per key. Keys are hashed to the words of a shared table, and a client that is about to
/// remove a key first writes a new random number to the key's word. `tests/models/absence.pml`
/// checks the protocol.
class ErasureStamp {
 public:
  /// Queues the WRITE of a new stamp, which no later verb of the batch overtakes. This object must
  /// outlive the batch, and is good for one write.
  void write(rdma::Batch& batch, rdma::Connection& connection, const Root& root,
             std::uint64_t key_hash) {
    value_ = connection.core().random().next();
    batch.write(place_of(root, key_hash), bytes_of(value_));
  }

  /// Writes a new stamp on its own, and parks until that is visible.
  static void renew(rdma::Connection& connection, const Root& root, const Key& key) {
    ErasureStamp stamp;
    rdma::Batch batch{connection};
    stamp.write(batch, connection, root, key.hash);
    batch.wait_until_visible();
  }

  /// Returns the key's stamp. The stamp changes if the key is written after this call and then
  /// removed. It also changes when another key that shares the word is removed. Parks.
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
