#pragma once

#include <string>

#include "kv/format/cluster_map.h"

namespace pippin::kv {

/// The store in which a cluster keeps a `LockHome` for each lock table, under the table's name.
inline constexpr std::string_view kLockHomeStore = "pippin-locks";

/// Which member of a cluster has a lock table. It is stored as `rpc::encode` writes it.
struct LockHome {
  static constexpr std::uint8_t kVersion = 1;

  bool operator==(const LockHome&) const = default;

  std::uint8_t version = kVersion;
  std::uint32_t lease_ms = 0;
  cluster::Instance node = 0;
  std::string url;

  /// What the stamps of the table's locks are added to. It grows with each move of the table.
  std::uint64_t first_token = 0;
  /// Every token that was given out is below this, so the next home may start here.
  std::uint64_t token_limit = 0;

  // Of the map by which the member was chosen.
  std::uint64_t map_version = 0;
  std::uint64_t losses = 0;

  /// Whether all leases from the table's earlier homes have ended.
  bool is_settled = false;
};

}  // namespace pippin::kv
