#pragma once

#include <string>
#include <vector>

#include "kv/format/change.h"

namespace pippin::kv::cluster {

/// The value of a lock record, with which a cluster transaction locks a key. It is stored as
/// `rpc::encode` writes it. If that would be past the limit of a message, the old value comes first
/// instead, behind a magic word and its size.
struct LockRecord {
  /// Decodes `stored`. The result points into `stored`.
  static LockRecord in(const std::string& stored);

  /// The same, with only the changes that have taken effect if the slot is in this state.
  static LockRecord in(const std::string& stored, LockState state);

  /// Throws `Errc::kInvalidArgument` if the record would be too large.
  std::string to_bytes() const;

  const Change* change_of(std::string_view key) const { return Change::find(changes, key); }

  std::uint64_t attempt = 0;
  std::uint32_t timeout_ms = 0;
  std::string_view primary_key;
  std::uint64_t old_version = kAbsent;
  Expiry old_expiry = 0;
  std::string_view old_value{};
  /// The transaction's changes, sorted by key. Only a primary lock has any.
  std::vector<Change> changes{};
};

}  // namespace pippin::kv::cluster
