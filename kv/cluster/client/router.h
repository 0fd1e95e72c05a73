#pragma once

#include "kv/cluster/client/replicator.h"
#include "kv/cluster/client/routing_table.h"
#include "kv/txn/locker.h"

namespace pippin::kv::cluster {

class ReplicaStep;

/// One core's back end for a store in a cluster. An operation goes to the primary of its key's
/// partition, and then replicates the key. An operation that fails without any effect is retried,
/// with a new map if need be.
class Router final : public Backend, private Replicas {
 public:
  /// What a key holds, which is a value or a lock record.
  struct Stored : Locker::Seen {
    bool is_lock_record() const { return lock_state != LockState::kNone; }
    Expected as_expected() const { return {version, lock_state}; }

    LockState lock_state = LockState::kNone;
  };

  /// `options` must name a store that is in the cached map. Given an `etcd_client`, the router
  /// keeps `map_cache` up to date, and reports to etcd the members that it cannot reach.
  Router(runtime::Core& core, const std::shared_ptr<MapCache>& map_cache, const Options& options,
         std::unique_ptr<EtcdClient> etcd_client = {});

  /// Parks until the core has tried once to connect to every node. Throws if a node has refused for
  /// a reason that retries cannot fix.
  void await_first_tries();

  Description describe() const override;
  Statistics statistics() const override;
  void look(std::string_view text, FunctionRef<void(const ValueView&)> take) override;
  bool perform(Write& write) override;
  std::size_t put_in_order(std::span<Write> puts) override;
  std::uint64_t erasure_stamp(std::string_view text) override;
  void fill(Page& page, std::size_t wanted) override;
  std::size_t count(Page& page) override;
  void collect_all() override;
  std::uint64_t used_memory() override;
  std::unique_ptr<Locker> open_locker(std::chrono::milliseconds timeout) override;

  // For transactions and repair. These calls park, and treat a lock record like any other record.

  Stored peek(const Key& key);

  /// Compare-and-swap (CAS): replaces the key's record if it is the expected one, and returns
  /// whether it did. In both cases the key is then replicated.
  bool swap(const Key& key, Expected expected, const Replacement& replacement);

  /// A CAS that changes only the state of a lock record, and so needs no memory. Given a `term`, it
  /// fails once the key's partition is in another.
  bool mark_lock(const Key& key, Expected expected, LockState state,
                 std::optional<std::uint32_t> term = std::nullopt);

  /// Marks a pending lock record as aborted, on the primary alone. The next `peek` replicates that,
  /// so no copy still says otherwise once anybody acts on it.
  void abort_lock(const Key& key, std::uint64_t version);

  /// Changes the key's erasure stamp, as its removal would.
  void stamp_erasure(const Key& key);

  /// Replicates the key, without using the nodes' memory reserves.
  void replicate(const Key& key);

  RoutingTable& routes() { return routes_; }
  TurnGate& turn_gate() { return turn_gate_; }

  // These never park.

  /// The current term of the key's partition.
  std::uint32_t term_of(const Key& key) const {
    return routes_.map().partitions[routes_.map().partition_of(key)].term;
  }

  /// The client of a partition's primary, or null while the partition is not open.
  ClientRef primary_of(std::size_t partition);

  bool poll() noexcept override { return routes_.poll(); }
  bool prepare_to_sleep() noexcept override { return routes_.prepare_to_sleep(); }
  void stop() noexcept override;
  void report(runtime::Metrics& metrics) const override;

 private:
  /// Gets a `MapGuard` from `enter` and calls `work` with it, until `work` returns true without
  /// losing a connection. `work` must return false if the guard is no longer good.
  template <class Enter, class Work>
  void repeat(Enter enter, Work work);
  template <class Work>
  void on_partition(const Key& key, Work work, const bool& has_committed = false);
  template <class Work>
  void on_all(Work work);

  /// Calls `take` with the key's record once that is replicated. If the key is absent, erased or
  /// expired, `take` gets a step without a slot.
  void inspect(const Key& key, FunctionRef<void(const ReplicaStep&)> take);

  /// For a key that cannot be replicated because a follower is full: calls `take` with a state that
  /// every copy has reached, or with a lock record that has not committed. Returns false if there
  /// is no such state. If it returns true and has not called `take`, the caller must try again.
  static bool inspect_followers(const RoutingTable::MapGuard& guard, const Key& key,
                                FunctionRef<void(const ReplicaStep&)> take);

  /// What a step on the primary has done. `kDeferred` is for `Write::needs_all_copies`.
  enum class PrimaryOutcome { kUnchanged, kChanged, kDeferred };
  static PrimaryOutcome changed_if(bool has_changed) {
    return has_changed ? PrimaryOutcome::kChanged : PrimaryOutcome::kUnchanged;
  }

  /// Commits and replicates in the same round trips, and calls its last argument in between. It
  /// may also do nothing.
  using Shortcut =
      FunctionRef<void(std::span<const ClientRef>, FollowerReservations&, FunctionRef<void()>)>;

  /// A step on the primary. It must reserve memory on the followers for what it writes, and may be
  /// called again for as long as it has not changed the key.
  using Act = FunctionRef<PrimaryOutcome(Client&, FollowerReservations&)>;

  /// Tries `shortcut` once. Unless that commits, calls `act`, and then replicates the key. Returns
  /// whether the key has changed.
  bool change(const Key& key, bool may_erase, std::optional<Act> act,
              std::optional<Shortcut> shortcut = std::nullopt);

  bool remove_everywhere(const Key& key, std::uint64_t version) override;

  StoreEntry store_;
  RoutingTable routes_;
  Replicator replicator_{scheduler_};
  TurnGate turn_gate_{scheduler_, queue_timeout()};
  sched::FiberSet watcher_;
};

}  // namespace pippin::kv::cluster
