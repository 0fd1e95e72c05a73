#pragma once

#include "kv/format/record.h"

namespace pippin::kv {

/// The value of an intent record, with which a transaction locks a key.
///
/// The transaction's *descriptor* is one word. It says pending or aborted, or, once the transaction
/// has committed, it holds the chunk of a list with the new word for each locked slot. So one CAS
/// on the descriptor decides the outcome for all keys, and any client that finds an intent can
/// apply that outcome. Only the transaction retires its intents, its descriptor and its list; if
/// its client dies, they are left to the garbage collector.
struct Intent {
  static constexpr std::uint64_t kPending = 0;
  static constexpr std::uint64_t kAborted = 1;

  /// Reads the intent that `word` points to. Call under the `Pin` under which `word` was read.
  /// Parks.
  static Intent read(rdma::Connection& connection, SlotWord word);

  std::string_view as_value() const { return as_text(bytes_of(*this)); }

  /// The word that should replace the intent in its slot, apart from the fingerprint. `status` is
  /// the descriptor's value, and must not be pending. The result has no chunk if the key ends up
  /// absent. Parks.
  SlotWord outcome(rdma::Connection& connection, std::uint64_t status) const;

  Chunk descriptor;
  SlotWord old;
  std::uint32_t number = 0;  ///< This key's position in the transaction's list.
  /// How long other clients should wait before they abort the transaction.
  std::uint32_t timeout_ms = 0;
};

}  // namespace pippin::kv
