#pragma once

#include <algorithm>
#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "base/random.h"
#include "kv/format/key.h"

// The state that a cluster keeps in etcd. The stored format is these structs as `rpc::encode`
// writes them.
namespace pippin::kv::cluster {

/// Identifies one run of a memory node, or several runs between which the node kept its memory.
using Instance = std::uint64_t;

inline constexpr unsigned kMostCopies = 3;
inline constexpr std::size_t kMostMembers = 1024;

struct Member {
  bool operator==(const Member&) const = default;

  Instance instance = 0;
  std::string url;
  bool is_up = true;
  bool is_draining = false;
  std::uint64_t memory = 0;  ///< 0 until the member has reported it.
  std::uint64_t folder = 0;  ///< `rdma::NodeStart::folder`; 0 if the member has no data directory.
};

struct Learner {
  bool operator==(const Learner&) const = default;

  Instance node = 0;
  /// The map version since which the learner has received every write, under the same primary.
  std::uint64_t since = 0;
};

/// A subset of the keys of every store, and the nodes that hold it.
struct Partition {
  bool operator==(const Partition&) const = default;

  bool has_copy(Instance node) const { return std::ranges::count(copies, node) != 0; }
  bool has_learner(Instance node) const {
    return std::ranges::count(learners, node, &Learner::node) != 0;
  }
  bool has(Instance node) const { return has_copy(node) || has_learner(node); }
  bool is_led_by(Instance node) const { return !copies.empty() && copies.front() == node; }

  std::uint32_t term = 0;  ///< Grows when the primary changes.

  /// The nodes that have every acknowledged write. The first is the primary. They are all up, or
  /// all down.
  std::vector<Instance> copies{};

  /// The nodes that receive every new write, while the older data is being copied to them.
  std::vector<Learner> learners{};

  /// The id of the checkpoint from which the partition's only copy is being loaded, or for which
  /// the partition waits, or 0. The partition is not served until it is loaded.
  std::uint64_t checkpoint = 0;

  /// The latest map version in which the partition lost all its copies.
  std::uint64_t emptied = 0;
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

  /// Mixes the hash again. Otherwise the keys of one partition would have similar hashes, and an
  /// index needs all bits of the hash to be evenly spread.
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

  /// How often partitions have lost their data, or have been rolled back to an earlier state.
  std::uint64_t losses = 0;

  /// Set before the first commit of a transaction that changes several keys, and never cleared.
  bool has_transactions = false;
};

/// A checkpoint that a member has on its disk.
struct CheckpointFile {
  bool operator==(const CheckpointFile&) const = default;

  /// Whether the member saved this file when it stopped, and not as part of a cluster-wide
  /// checkpoint.
  bool is_from_shutdown() const { return id % 2 != 0; }
  bool has(std::size_t partition) const {
    return std::ranges::binary_search(partitions, partition);
  }

  std::uint64_t id = 0;
  std::uint64_t from = 0;  ///< As in `SnapshotHeader`.
  std::uint64_t until = 0;
  std::vector<std::uint32_t> partitions{};
};

/// The status that a memory node publishes in etcd. It exists for as long as the node's lease.
struct MemberStatus {
  /// Throws as `Map::parse`.
  static MemberStatus parse(std::string_view bytes);
  std::string to_bytes() const;

  Instance instance = 0;
  std::string url;

  /// The map version for which the member's `Repairer` has finished, except for the partitions in
  /// `unrepaired`.
  std::uint64_t repaired = 0;
  std::vector<std::uint32_t> unrepaired{};

  std::uint64_t memory = 0;
  /// The member has no memory to take on more partitions than this.
  std::uint32_t most_partitions = UINT32_MAX;

  /// The members that it cannot reach. It names itself while its own RDMA port is down.
  std::vector<Instance> unreachable{};

  /// How many processes the member serves, not counting other members. It is set only while a
  /// client's `Complaint` names this member.
  std::optional<std::uint32_t> clients{};

  std::uint64_t folder = 0;
  std::vector<CheckpointFile> checkpoints{};
};

/// A client's report of the members that it cannot reach, although it reaches others.
struct Complaint {
  /// Throws as `Map::parse`.
  static Complaint parse(std::string_view bytes);
  std::string to_bytes() const;

  std::vector<Instance> unreachable{};
};

/// The progress of the checkpoints that the members take together. Their ids are even, and grow.
struct CheckpointRecord {
  /// Throws as `Map::parse`.
  static CheckpointRecord parse(std::string_view bytes);
  std::string to_bytes() const;

  std::uint64_t complete = 0;  ///< The latest checkpoint that all participants have on their disks.
  std::uint64_t attempt = 0;   ///< The latest checkpoint that was begun.
  std::vector<Instance> members{};  ///< The participants of `attempt`, while it is under way.
  std::uint32_t failures = 0;       ///< Failed attempts since the latest complete checkpoint.
};

/// Counts of the partitions that are unavailable, short of copies, or being copied.
struct Health {
  static Health of(const Map& map);

  /// The cluster's state in one word, as `pippin cluster status` shows it.
  std::string_view state() const;

  std::size_t unavailable = 0;
  std::size_t short_of_copies = 0;
  std::size_t moving = 0;
};

/// How many partitions a member holds, in each role.
struct Load {
  static Load of(const Map& map, Instance node);

  std::size_t primaries = 0;
  std::size_t copies = 0;
  std::size_t learning = 0;
};

}  // namespace pippin::kv::cluster
