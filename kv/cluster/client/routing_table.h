#pragma once

#include <list>

#include "kv/cluster/client/peer.h"
#include "kv/cluster/map/map_cache.h"

namespace pippin::kv::cluster {

/// One core's connections to the members of a cluster, for one store. The core uses one map version
/// at a time. To adopt a new map, it holds back new operations until the running operations have
/// ended.
class RoutingTable : public runtime::Service {
 public:
  using Peers = std::span<Peer* const>;

  /// Gives access to some peers for one try at an operation. The core keeps its current map while a
  /// guard exists, so a fiber that holds a guard must not wait for a second guard: that could
  /// deadlock with a map change.
  class MapGuard {
   public:
    MapGuard(const MapGuard&) = delete;
    MapGuard& operator=(const MapGuard&) = delete;
    ~MapGuard();

    const Map& map() const { return *routes_.map_; }
    Peers peers() const { return peers_; }

    /// One client for each peer. For a partition, the primary comes first, then the followers and
    /// the learners.
    std::span<const ClientRef> clients() const {
      return {many_.empty() ? few_.data() : many_.data(), peers_.size()};
    }

    /// Whether all the peers still hold their leases. Call after the last RDMA verb. If the result
    /// is false, what was read may be stale.
    bool is_still_good() const { return routes_.closed_among(peers_) == nullptr; }

   private:
    friend RoutingTable;
    MapGuard(RoutingTable& routes, Peers peers);

    RoutingTable& routes_;
    Peers peers_;
    std::array<ClientRef, 2 * kMostCopies> few_;
    std::vector<ClientRef> many_;
  };

  /// Until when one operation may wait for its peers. It is set at the first wait.
  struct RetryDeadline {
    std::optional<Time> until;
  };

  RoutingTable(runtime::Core& core, std::shared_ptr<MapCache> map_cache, Options options,
               Replicas& replicas);

  /// The median of the members' clocks, so that a few wrong clocks do not matter.
  const StoreClock& clock() const { return clock_; }

  /// The map may change whenever a fiber parks without holding a `MapGuard`.
  const Map& map() const { return *map_; }

  /// The peers of the members that are up.
  Peers peers() const { return up_; }

  /// Whether every partition has its members up.
  bool is_whole() const { return is_whole_; }

  // Each parks until this core has a lease on every peer that is needed (`Peer::is_open`), and
  // throws `Errc::kUnavailable` when the deadline passes.

  MapGuard to_partition(std::size_t number, RetryDeadline& deadline);
  MapGuard to_node(Instance node, RetryDeadline& deadline);
  MapGuard to_all(RetryDeadline& deadline);

  /// Whether all members of the partition are open.
  bool is_open(std::size_t number) const {
    return !of_partition_[number].empty() && closed_among(of_partition_[number]) == nullptr;
  }

  /// For a fiber that must not wait for a map change, because it holds a `MapGuard`, or because a
  /// fiber that holds one may be waiting for it, as for an eviction. The partition must be open.
  MapGuard to_partition_without_waiting(std::size_t number) {
    return MapGuard{*this, of_partition_[number]};
  }

  /// Call after a try has failed. Parks briefly, at most until `latest`, and throws
  /// `Errc::kUnavailable` with the text of `why` once the deadline has passed.
  void wait_a_moment(RetryDeadline& deadline, FunctionRef<std::string()> why,
                     Time latest = sched::kNever);

  // These park, cancellably.
  void await_first_tries();  ///< Until each peer has connected, or has failed to.
  void await_map(std::uint64_t version);

  /// Sets `Map::has_transactions`, unless it is set, and returns `Map::losses` of a map that has it
  /// set. Parks, cancellably, and throws `Errc::kUnavailable` if etcd does not answer.
  std::uint64_t announce_transactions();

  /// Makes every wait for a peer throw `Errc::kCancelled`.
  void close();

  Statistics statistics() const;

  bool poll() noexcept override;
  bool prepare_to_sleep() noexcept override;
  void stop() noexcept override;
  void report(runtime::Metrics& metrics) const override;

  /// Set for the router that a member runs for itself. Such a router does not wait for a partition
  /// that the map does not serve, since this member may have to load that partition. It also does
  /// not report the process as not ready when other members are unreachable.
  bool is_of_a_member = false;

 private:
  /// `choose` returns no peers if a member that is needed is down.
  template <class Choose>
  MapGuard enter(RetryDeadline& deadline, Choose choose);
  const Peer* closed_among(Peers peers) const;
  std::string why_closed(Peers peers) const;
  void set_clock();
  bool wake_map_follower();
  void follow_maps();
  void await_guards();
  void adopt(std::shared_ptr<const Map> map);

  runtime::Core& core_;
  std::shared_ptr<MapCache> map_cache_;
  Options options_;
  Duration longest_wait_;
  std::shared_ptr<const Map> map_;
  StoreClock clock_{core_.scheduler()};
  sched::WaitList waiting_{core_.scheduler()};
  Peer::Common common_;
  std::list<Peer> all_;  // Includes the peers that are shutting down.
  std::vector<Peer*> up_;
  std::vector<std::vector<Peer*>> of_partition_;
  bool is_whole_ = false;
  std::size_t guards_ = 0;
  bool is_changing_ = false;
  bool is_closed_ = false;
  std::uint64_t waits_ = 0;
  Statistics past_statistics_;
  runtime::Metrics past_metrics_;
  sched::LocalMutex announcing_{core_.scheduler()};
  std::string why_unannounced_;
  std::uint64_t failed_announcements_ = 0;
  sched::WaitList map_follower_{core_.scheduler()};
  sched::FiberSet fiber_;
};

}  // namespace pippin::kv::cluster
