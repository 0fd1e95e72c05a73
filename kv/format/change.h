#pragma once

#include <algorithm>
#include <optional>
#include <span>

#include "kv/format/record.h"

namespace pippin::kv {

/// What a transaction writes to one key. No `value` means that the key is erased.
struct Change {
  /// `changes` must be sorted by key. Returns null if they leave the key unchanged.
  static const Change* find(std::span<const Change> changes, std::string_view key) {
    const auto found = std::ranges::lower_bound(changes, key, {}, &Change::key);
    return found != changes.end() && found->key == key ? &*found : nullptr;
  }

  std::string_view key;
  std::optional<std::string_view> value;
  Expiry expiry = 0;
};

}  // namespace pippin::kv
