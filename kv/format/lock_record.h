#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include <pippin/rpc/serialize.h>

#include "kv/format/record.h"

namespace pippin::kv::cluster {

/// The value of a lock record, with which a cluster transaction locks a key. It is stored as
/// `rpc::encode` writes it.
struct LockRecord {
  struct Change {
    std::string_view key;
    std::optional<std::string_view> value;
    Expiry expiry = 0;
  };

  /// Decodes `stored`. The result points into `stored`.
  static LockRecord in(const std::string& stored) {
    return rpc::decode<LockRecord>(std::as_bytes(std::span{stored}));
  }

  /// Decodes `stored`, and applies the slot's void mark: if the attempt has committed, the mark
  /// adds the erasure of the primary lock's own key to the changes.
  static LockRecord in(const std::string& stored, bool is_void) {
    LockRecord lock = in(stored);
    if (!is_void || lock.changes.empty()) return lock;
    const auto place = std::ranges::lower_bound(lock.changes, lock.primary_key, {}, &Change::key);
    *(lock.change_of(lock.primary_key) != nullptr ? place : lock.changes.emplace(place)) = {
        lock.primary_key, std::nullopt};
    return lock;
  }

  /// Null if the attempt leaves the key unchanged.
  const Change* change_of(std::string_view key) const {
    const auto found = std::ranges::lower_bound(changes, key, {}, &Change::key);
    return found != changes.end() && found->key == key ? &*found : nullptr;
  }

  std::uint64_t attempt = 0;
  std::uint32_t timeout_ms = 0;
  std::string_view primary_key;
  std::uint64_t old_version = kAbsent;
  Expiry old_expiry = 0;
  std::string_view old_value{};
  /// The transaction's changes, sorted by key. Only a primary lock that has committed has any.
  std::vector<Change> changes{};
};

}  // namespace pippin::kv::cluster
