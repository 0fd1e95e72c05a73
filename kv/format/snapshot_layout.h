#pragma once

#include <optional>
#include <string>
#include <vector>

#include "kv/format/record.h"

// The format of dumps and checkpoints: a block with the header, as `rpc::encode` writes it, and
// then blocks of whole pairs.
namespace pippin::kv {

struct SnapshotHeader {
  struct OfStore {
    std::string name;
    std::string index;
    bool evicts = false;
    std::uint64_t keys = 0;  ///< The size of an index that does not grow.
  };

  struct OfArea {
    std::string name;
    std::uint64_t offset = 0;
    std::uint64_t size = 0;
    std::optional<std::uint32_t> array_of{};  ///< The store whose index it is, if any.
  };

  // The node was in this state at some time from one to the other, in milliseconds since 1970.
  std::uint64_t from = 0;
  std::uint64_t until = 0;

  /// Of two snapshots with the same, the later has every write of the earlier.
  std::uint64_t history = 0;

  std::vector<OfStore> stores{};
  std::vector<OfArea> areas{};              ///< Of a node's checkpoint: from the highest down,
  std::uint64_t memory = 0;                 ///< in a region of this size.
  std::vector<std::uint32_t> partitions{};  ///< Of a member's checkpoint.
};

struct SnapshotPair {
  enum class Kind : std::uint8_t {
    kValue,
    kLockRecord,  ///< The value is a claim of a transaction in a cluster.
    kArea,        ///< The value is the node's bytes at `address()`.
    kVoidLock,
  };

  static SnapshotPair of_area(rdma::RemoteAddress start, std::string_view bytes) {
    return {Kind::kArea, 0, {}, bytes, start.offset};
  }
  rdma::RemoteAddress address() const { return {expiry}; }
  bool is_lock_record() const { return kind == Kind::kLockRecord || kind == Kind::kVoidLock; }

  Kind kind = Kind::kValue;
  std::uint8_t store = 0;
  std::string_view key;
  std::string_view value;
  Expiry expiry = 0;
};

/// The key and the value follow.
struct PairHeader {
  std::uint16_t key_size;
  std::uint8_t store;
  SnapshotPair::Kind kind;
  std::uint32_t value_size;
  Expiry expiry;
};

}  // namespace pippin::kv
