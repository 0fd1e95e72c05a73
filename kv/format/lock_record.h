#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include <pippin/rpc/serialize.h>

#include "kv/format/record.h"

namespace pippin::kv::cluster {

/// The value of a claim's record, as `rpc::encode` writes it.
struct LockRecord {
  struct Change {
    std::string_view key;
    std::optional<std::string_view> value;
    Expiry expiry = 0;
  };

  /// It points into `stored`.
  static LockRecord in(const std::string& stored) {
    return rpc::decode<LockRecord>(std::as_bytes(std::span{stored}));
  }

  /// The same, with the erasure that a void mark adds to a run that has committed.
  static LockRecord in(const std::string& stored, bool is_void) {
    LockRecord lock = in(stored);
    if (!is_void || lock.changes.empty()) return lock;
    const auto place = std::ranges::lower_bound(lock.changes, lock.primary_lock, {}, &Change::key);
    *(lock.change_of(lock.primary_lock) != nullptr ? place : lock.changes.emplace(place)) = {
        lock.primary_lock, std::nullopt};
    return lock;
  }

  /// Null if the run leaves the key as it was.
  const Change* change_of(std::string_view key) const {
    const auto found = std::ranges::lower_bound(changes, key, {}, &Change::key);
    return found != changes.end() && found->key == key ? &*found : nullptr;
  }

  std::uint64_t attempt = 0;
  std::uint32_t patience_ms = 0;
  std::string_view primary_lock;
  std::uint64_t old_version = kAbsent;
  Expiry old_expiry = 0;
  std::string_view old_value{};
  std::vector<Change> changes{};  ///< In an anchor that has committed, in the order of their keys.
};

}  // namespace pippin::kv::cluster
