#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include <pippin/rpc/serialize.h>

#include "kv/format/change.h"

namespace pippin::kv::cluster {

/// The value of a lock record, with which a cluster transaction locks a key. It is stored as
/// `rpc::encode` writes it.
struct LockRecord {
  /// Decodes `stored`. The result points into `stored`.
  static LockRecord in(const std::string& stored) {
    return rpc::decode<LockRecord>(std::as_bytes(std::span{stored}));
  }

  /// The same, with only the changes that have taken effect if the slot is in this state.
  static LockRecord in(const std::string& stored, LockState state) {
    LockRecord lock = in(stored);
    if (state == LockState::kPending || state == LockState::kAborted) lock.changes.clear();
    if (state != LockState::kErased) return lock;
    const auto place = std::ranges::lower_bound(lock.changes, lock.primary_key, {}, &Change::key);
    *(lock.change_of(lock.primary_key) != nullptr ? place : lock.changes.emplace(place)) = {
        lock.primary_key, std::nullopt};
    return lock;
  }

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
