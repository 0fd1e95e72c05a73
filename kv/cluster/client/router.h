#pragma once

#include "kv/cluster/client/replicator.h"
#include "kv/cluster/client/routing_table.h"
#include "kv/txn/locker.h"

namespace pippin::kv::cluster {

class ReplicaStep;

/// A core's share of a store in a cluster. An operation goes to the primary of its key's partition,
/// and then settles the key. One that has had no effect is tried again, on a new map if need be.
class Router final : public Backend, private Replicas {
 public:
  /// What a key holds, which is a value or a claim.
  struct Stored : Locker::Seen {
    bool is_lock_record = false;
    bool is_void = false;
  };

  /// What `swap` puts in the place of a record.
  struct Replacement {
    const RecordContents* contents = nullptr;  ///< Without any, the key is erased.
    Reserve reserve = Reserve::kKeep;
    bool replaces_void = false;  ///< Whether a void claim will do.
  };

  /// `options` name a store that the feed's map has. With an `etcd_client`, it keeps the feed fed,
  /// and complains of members that it cannot reach.
  Router(runtime::Core& core, const std::shared_ptr<MapCache>& map_cache, const Options& options,
         std::unique_ptr<EtcdClient> etcd_client = {});

  /// Parks until every node has been tried once, and throws if one will never let this core in.
  void await_first_tries();

  Description describe() const override;
  Statistics statistics() const override;
  void look(std::string_view text, FunctionRef<void(const ValueView&)> take) override;
  bool perform(Write& write) override;
  std::uint64_t erasure_stamp(std::string_view text) override;
  void fill(Page& page, std::size_t wanted) override;
  std::size_t count(Page& page) override;
  void collect_all() override;
  std::uint64_t used_memory() override;
  std::unique_ptr<Locker> open_locker(std::chrono::milliseconds deadline) override;

  // For transactions and for mending. These park, and take no notice of claims.

  Stored peek(const Key& key);

  /// Replaces the record of that version, and returns whether it was there. Either way the key is
  /// then settled.
  bool swap(const Key& key, std::uint64_t version, const Replacement& replacement);

  /// Makes the anchor of that version void, and returns whether this call did. It takes no memory.
  bool void_lock(const Key& key, std::uint64_t version);

  /// It leaves the nodes' reserves alone.
  void replicate(const Key& key);

  RoutingTable& routes() { return routes_; }

  bool poll() noexcept override { return routes_.poll(); }
  bool prepare_to_sleep() noexcept override { return routes_.prepare_to_sleep(); }
  void stop() noexcept override;
  void report(runtime::Metrics& metrics) const override;

 private:
  /// Calls `work` until it has lost no connection, and the pass is still good afterwards.
  template <class Enter, class Work>
  void repeat(Enter enter, Work work);
  template <class Work>
  void on_partition(const Key& key, Work work);
  template <class Work>
  void on_all(Work work);

  /// Shows `take` a record that is settled, and neither buried nor expired; or none.
  void inspect(const Key& key, FunctionRef<void(const ReplicaStep&)> take);

  /// For a key that a full follower keeps from being settled: shows `take` what all copies have
  /// had, if it can tell. Returns whether it could.
  static bool inspect_followers(const RoutingTable::MapGuard& guard, const Key& key,
                                FunctionRef<void(const ReplicaStep&)> take);

  /// What a step on the primary has done. `kDeferred` is for `Write::needs_all_copies`.
  enum class Acted { kUnchanged, kChanged, kDeferred };
  static Acted acted_if(bool has_changed) {
    return has_changed ? Acted::kChanged : Acted::kUnchanged;
  }

  /// Calls `act` on the primary, and then replicates the key. `act` must reserve room on the
  /// followers for what it writes. Until it has changed the key, it may be called again.
  void change(const Key& key, bool may_erase,
              FunctionRef<Acted(Client&, FollowerReservations&)> act);

  bool remove_everywhere(const Key& key, std::uint64_t version) override;

  StoreEntry store_;
  RoutingTable routes_;
  Replicator replicator_{scheduler_};
  sched::FiberSet watcher_;
};

}  // namespace pippin::kv::cluster
