#pragma once

#include "kv/format/record.h"
#include "kv/heap/heap.h"

namespace pippin::kv {

/// The value of a record by which a transaction holds a key.
///
/// The transaction's *descriptor* is one word: pending, aborted, or once it has committed, the
/// chunk of a list with what each of its slots is to hold. One CAS there decides for all its keys,
/// and whoever meets an intent can carry that out. Only the transaction retires its intents, its
/// descriptor and its list; if it dies, they are left to the collector.
struct Intent {
  static constexpr std::uint64_t kPending = 0;
  static constexpr std::uint64_t kAborted = 1;

  /// Reads the intent that `word` points to. Call under the `Pin` under which that was seen. Parks.
  static Intent read(rdma::Connection& connection, SlotWord word);

  std::string_view as_value() const { return as_text(bytes_of(*this)); }

  /// What the slot is to hold, apart from its fingerprint, given a status that is not pending. It
  /// has no chunk if the key is absent. Parks.
  SlotWord outcome(rdma::Connection& connection, std::uint64_t status) const;

  Chunk descriptor;
  SlotWord old;
  std::uint32_t number = 0;       ///< Its place in the list.
  std::uint32_t patience_ms = 0;  ///< How long others should wait, before they abort it.
};

}  // namespace pippin::kv
