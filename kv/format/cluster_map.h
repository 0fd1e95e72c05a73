#pragma once

#include <algorithm>
#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "base/random.h"
#include "kv/format/key.h"

// What a cluster agrees on. These structs, as `rpc::encode` writes them, are the stored format.
namespace pippin::kv::cluster {

/// One run of a memory node, or several between which it has kept its memory.
using Instance = std::uint64_t;

inline constexpr unsigned kMostCopies = 3;
inline constexpr std::size_t kMostMembers = 1024;

struct Member {
  bool operator==(const Member&) const = default;

  Instance instance = 0;
  std::string url;
  bool is_up = true;
  bool is_draining = false;
  std::uint64_t memory = 0;  ///< 0 until it has said.
  std::uint64_t folder = 0;  ///< As `rdma::NodeStart` has it; 0 if it has no data directory.
};

struct Learner {
  bool operator==(const Learner&) const = default;

  Instance node = 0;
  std::uint64_t since = 0;  ///< From this epoch on it has had every write, under the same primary.
};

/// Where some of the keys of every store are.
struct Partition {
  bool operator==(const Partition&) const = default;

  bool has_copy(Instance node) const { return std::ranges::count(copies, node) != 0; }
  bool has_learner(Instance node) const {
    return std::ranges::count(learners, node, &Learner::node) != 0;
  }
  bool has(Instance node) const { return has_copy(node) || has_learner(node); }
  bool is_led_by(Instance node) const { return !copies.empty() && copies.front() == node; }

  std::uint32_t term = 0;  ///< Grows when the primary changes.

  /// Each has every acknowledged write. The first is the primary. They are all up, or all down.
  std::vector<Instance> copies{};

  /// These get every new write, and are being given the old ones.
  std::vector<Learner> learners{};

  /// While its one copy is being loaded from a checkpoint: which. It is not served meanwhile.
  std::uint64_t checkpoint = 0;

  std::uint64_t emptied = 0;  ///< The latest epoch in which it has lost all its copies.
};

struct StoreEntry {
  bool operator==(const StoreEntry&) const = default;

  std::string name;
  std::string index;
  bool evicts = false;
  std::uint64_t keys = 0;
};

struct Map {
  bool operator==(const Map&) const = default;

  /// Throws `Errc::kCorrupt` or `Errc::kIncompatible`.
  static Map parse(std::string_view bytes);
  std::string to_bytes() const;

  std::chrono::milliseconds lease() const { return std::chrono::milliseconds{lease_ms}; }

  /// Null if there is none.
  const Member* member(Instance instance) const;
  const StoreEntry* store(std::string_view name) const;

  /// Throws `Errc::kNotFound`.
  const StoreEntry& store_called(std::string_view name) const;

  bool is_up(Instance instance) const {
    const Member* const found = member(instance);
    return found != nullptr && found->is_up;
  }
  bool is_served(const Partition& partition) const {
    return !partition.copies.empty() && is_up(partition.copies.front()) &&
           partition.checkpoint == 0;
  }

  /// It mixes the hash again, since an index must find all of its bits evenly spread.
  std::size_t partition_of(const Key& key) const {
    return scale_to(Random{key.hash}.next(), partitions.size());
  }

  std::uint64_t id = 0;       ///< Random, and never 0.
  std::uint64_t version = 0;  ///< Grows with every change.
  std::uint32_t copies = 0;
  std::uint32_t lease_ms = 0;
  std::vector<Member> members{};
  std::vector<Partition> partitions{};
  std::vector<StoreEntry> stores{};

  /// How often partitions have been forgotten, or have gone back in time.
  std::uint64_t losses = 0;
};

/// A checkpoint that a member has on its disk.
struct CheckpointFile {
  bool operator==(const CheckpointFile&) const = default;

  /// It is what the member held while it was stopped, and no part of a common checkpoint.
  bool is_from_shutdown() const { return id % 2 != 0; }
  bool has(std::size_t partition) const {
    return std::ranges::binary_search(partitions, partition);
  }

  std::uint64_t id = 0;
  std::uint64_t from = 0;  ///< As in `SnapshotHeader`.
  std::uint64_t until = 0;
  std::vector<std::uint32_t> partitions{};
};

/// What a memory node says of itself, for as long as its lease lasts.
struct MemberStatus {
  /// Throws as `Map::parse`.
  static MemberStatus parse(std::string_view bytes);
  std::string to_bytes() const;

  Instance instance = 0;
  std::string url;

  /// It has done all that a `Repairer` does in this epoch, but for these partitions.
  std::uint64_t repaired = 0;
  std::vector<std::uint32_t> unrepaired{};

  std::uint64_t memory = 0;
  std::uint32_t most_partitions = UINT32_MAX;  ///< It has no room to learn more.

  std::vector<Instance> unreachable{};  ///< The members that it cannot reach.

  /// While a client complains of it: how many other processes than members it serves.
  std::optional<std::uint32_t> clients{};

  std::uint64_t folder = 0;
  std::vector<CheckpointFile> checkpoints{};
};

/// The members that a client cannot reach, though it reaches others.
struct Complaint {
  /// Throws as `Map::parse`.
  static Complaint parse(std::string_view bytes);
  std::string to_bytes() const;

  std::vector<Instance> unreachable{};
};

/// The checkpoints that the members take together. Their ids are even, and grow.
struct CheckpointRecord {
  /// Throws as `Map::parse`.
  static CheckpointRecord parse(std::string_view bytes);
  std::string to_bytes() const;

  std::uint64_t complete = 0;       ///< The latest that all who took part have on their disks.
  std::uint64_t attempt = 0;        ///< The latest that was begun,
  std::vector<Instance> members{};  ///< and while it is under way, by whom.
  std::uint32_t failures = 0;       ///< Since the latest that is complete.
};

/// How many partitions are not as they should be.
struct Health {
  static Health of(const Map& map);

  /// As `pippin cluster status` shows it.
  std::string_view state() const;

  std::size_t unavailable = 0;
  std::size_t short_of_copies = 0;
  std::size_t moving = 0;
};

/// What a member holds, in partitions.
struct Load {
  static Load of(const Map& map, Instance node);

  std::size_t primaries = 0;
  std::size_t copies = 0;
  std::size_t learning = 0;
};

}  // namespace pippin::kv::cluster
