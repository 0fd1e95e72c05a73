#pragma once

#include <array>
#include <optional>
#include <span>

#include "kv/cluster/client/replica_step.h"
#include "kv/format/cluster_map.h"

namespace pippin::kv::cluster {

/// Reserves a chunk on each follower for the copy of a record that is about to be committed.
/// Without that, the primary could accept a record that a full follower can never replicate.
class FollowerReservations {
 public:
  /// `replicas` starts with the primary.
  explicit FollowerReservations(std::span<const ClientRef> replicas)
      : followers_{replicas.subspan(1)} {
    for (std::size_t i = 0; i < followers_.size(); ++i) rooms_[i].emplace(followers_[i]->heap());
  }

  /// Never parks. After a failure, call `allocate` before trying again.
  bool try_allocate(std::size_t size, Reserve reserve);
  bool is_lacking() const { return lacks_bytes_ != 0; }

  /// Allocates the memory that the last `try_allocate` lacked. Throws as `WriteThrottle::allocate`
  /// does.
  void allocate();

  Reservation& on(std::size_t follower) { return rooms_.at(follower).value(); }

 private:
  std::span<const ClientRef> followers_;
  std::array<std::optional<Reservation>, 2 * kMostCopies - 1> rooms_;
  std::size_t lacks_bytes_ = 0;
  Reserve reserve_ = Reserve::kKeep;
};

/// What a compare-and-swap on a key's version puts in its place.
struct Replacement {
  const RecordContents* contents = nullptr;  ///< If null, the key is erased.
  Reserve reserve = Reserve::kKeep;
};

/// One replication of a key, in as many rounds as it takes. A round reads the followers, then the
/// primary, and then changes the followers. The followers take each step in parallel. Calls park.
class Replication {
 public:
  /// `replicas` starts with the primary.
  Replication(const Key& key, std::span<const ClientRef> replicas);

  /// As `Replicator::replicate`.
  void run(Reserve reserve, FollowerReservations* rooms);

  /// As `Replicator::clear_away`.
  void run_while_erased();

  /// Starts the first round with a write on the primary, and returns whether that has committed. If
  /// so, call `run` next. The copies are all read at once, since the commit comes after those reads
  /// and so stands in for the read of the primary; the followers then get the writer's own record.
  ///
  /// It makes one try, and only if the write sets a value and nothing is in its way. Given a
  /// `turn`, it commits only then. Throws `Errc::kOutcomeUnknown` as `WriteStep::commit` does.
  bool commit(Write& write, FollowerReservations& rooms, CommitTurn* turn);

  /// As `commit`, but it puts a record in place of this version, and tries for as long as that
  /// version is there. The followers stay pinned through the commit, so a collection cannot take
  /// the memory that is reserved on those that have the key already.
  bool swap(Expected expected, const Replacement& replacement, FollowerReservations& rooms);

  /// As `swap`, but it only changes the state of a lock record, which needs no memory.
  bool mark_lock(Expected expected, LockState state);

 private:
  struct Follower : ReplicaStep {
    Follower(Client& replica, const Key& key) : ReplicaStep{replica, key}, client{replica} {}

    void look_again() {
      read(Part::kHeader);
      const std::pair now{version(), is_live()};
      if (std::exchange(last, now).value_or(now) != now) ++changes;
    }

    Client& client;
    Reservation* room = nullptr;
    std::optional<std::pair<std::uint64_t, bool>> last;
    unsigned changes = 0;
    bool is_done = false;
  };

  void on_followers(FunctionRef<void(Follower&)> work);
  bool put_on_primary(const RecordContents& contents, Reserve reserve, FollowerReservations& rooms);
  void look_at_all();
  void look_at_all_at_once(Part part);
  void unpin();
  void prepare_retry(Reserve reserve);
  bool spread();
  bool bring_up(Follower& follower, const RecordContents& copy);
  bool clear_away();

  Client& primary_client_;
  const Key& key_;
  ReplicaStep primary_;
  std::array<std::optional<Follower>, 2 * kMostCopies - 1> follower_storage_;
  std::span<std::optional<Follower>> followers_;
  std::uint64_t tombstone_version_ = kAbsent;
  bool follows_commit_ = false;  // The round has begun with a commit, and its pins are still held.
  std::exception_ptr no_room_;
};

}  // namespace pippin::kv::cluster
