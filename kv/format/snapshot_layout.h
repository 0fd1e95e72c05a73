#pragma once

#include <optional>
#include <string>
#include <vector>

#include <pippin/rpc/fields.h>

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
    std::optional<std::uint32_t> array_of{};  ///< The store whose array index this area is, if any.
  };

  // The snapshot shows the node at some instant between `from` and `until`, in milliseconds since
  // 1970.
  std::uint64_t from = 0;
  std::uint64_t until = 0;

  /// If two snapshots have the same `history`, the later one has every write of the earlier one.
  std::uint64_t history = 0;

  std::vector<OfStore> stores{};
  /// In a node's checkpoint: its areas, from the highest address down.
  std::vector<OfArea> areas{};
  std::uint64_t memory = 0;  ///< In a node's checkpoint: the size of the node's region.
  /// In a cluster member's checkpoint: the partitions that it covers.
  std::vector<std::uint32_t> partitions{};
  rpc::Added<std::uint64_t> used{};  ///< About how many bytes of the node were in use.

  /// Whether an index must pack its keys tightly to be sure that they fit in a node of this size.
  bool is_tight_in(std::uint64_t region_size) const {
    return used.value_or(region_size) > region_size / 3 * 2;
  }
};

struct SnapshotPair {
  /// A pair whose value is a lock record has the number of its `LockState` as its kind.
  enum class Kind : std::uint8_t {
    kValue = 0,
    kArea = 2,  ///< The value is the node's bytes at `address()`.
  };

  static Kind kind_of(LockState state) { return Kind{SlotWord::marks_of(state)}; }

  static SnapshotPair of_area(rdma::RemoteAddress start, std::string_view bytes) {
    return {Kind::kArea, 0, {}, bytes, start.offset};
  }
  rdma::RemoteAddress address() const { return {expiry}; }
  LockState lock_state() const {
    return SlotWord{0, {}, static_cast<SlotWord::Marks>(kind)}.lock_state();
  }
  bool is_lock_record() const { return lock_state() != LockState::kNone; }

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
