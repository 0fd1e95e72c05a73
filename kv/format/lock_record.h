#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include <pippin/rpc/serialize.h>

#include "kv/format/record.h"

namespace pippin::kv::cluster {

/// The value of a claim's record, as `rpc::encode` writes it.
struct Claim {
  struct Change {
    std::string_view key;
    std::optional<std::string_view> value;
    Expiry expiry = 0;
  };

  /// It points into `stored`.
  static Claim in(const std::string& stored) {
    return rpc::decode<Claim>(std::as_bytes(std::span{stored}));
  }

  /// The same, with the erasure that a void mark adds to a run that has committed.
  static Claim in(const std::string& stored, bool is_void) {
    Claim claim = in(stored);
    if (!is_void || claim.changes.empty()) return claim;
    const auto place = std::ranges::lower_bound(claim.changes, claim.anchor, {}, &Change::key);
    *(claim.change_of(claim.anchor) != nullptr ? place : claim.changes.emplace(place)) = {
        claim.anchor, std::nullopt};
    return claim;
  }

  /// Null if the run leaves the key as it was.
  const Change* change_of(std::string_view key) const {
    const auto found = std::ranges::lower_bound(changes, key, {}, &Change::key);
    return found != changes.end() && found->key == key ? &*found : nullptr;
  }

  std::uint64_t run = 0;
  std::uint32_t patience_ms = 0;
  std::string_view anchor;
  std::uint64_t old_version = kAbsent;
  Expiry old_expiry = 0;
  std::string_view old_value{};
  std::vector<Change> changes{};  ///< In an anchor that has committed, in the order of their keys.
};

}  // namespace pippin::kv::cluster
