#pragma once

#include <list>

#include "kv/cluster/client/peer.h"
#include "kv/cluster/map/map_cache.h"

namespace pippin::kv::cluster {

/// One core's ways to the members of a cluster, for one store. The core works in one epoch at a
/// time: for a new map, it lets its operations end, and holds back new ones meanwhile.
class RoutingTable : public runtime::Service {
 public:
  using Peers = std::span<Peer* const>;

  /// The use of some peers, for one try at an operation. While one exists the map stays, so its
  /// fiber must not wait for another.
  class MapGuard {
   public:
    MapGuard(const MapGuard&) = delete;
    MapGuard& operator=(const MapGuard&) = delete;
    ~MapGuard();

    const Map& map() const { return *routes_.map_; }
    Peers peers() const { return peers_; }

    /// One for each peer. For a partition, the first is the primary, and the others follow it.
    std::span<const ClientRef> clients() const {
      return {many_.empty() ? few_.data() : many_.data(), peers_.size()};
    }

    /// Ask after the last verb. If not, what was read may be stale.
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

  /// That of the middle member, so that a few with wrong clocks do not matter.
  const StoreClock& clock() const { return clock_; }

  /// The map may change whenever a fiber without a pass parks.
  const Map& map() const { return *map_; }

  /// Those of the members that are up.
  Peers peers() const { return up_; }

  /// Whether every partition has its members up.
  bool is_whole() const { return is_whole_; }

  // Each parks until the peers are open, and at last throws `Errc::kUnavailable`.

  MapGuard to_partition(std::size_t number, RetryDeadline& deadline);
  MapGuard to_node(Instance node, RetryDeadline& deadline);
  MapGuard to_all(RetryDeadline& deadline);

  /// Whether all members of the partition are open.
  bool is_open(std::size_t number) const {
    return !of_partition_[number].empty() && closed_among(of_partition_[number]) == nullptr;
  }

  /// For a fiber whose work is covered by another pass, and so must not wait. It must be open.
  MapGuard to_partition_without_waiting(std::size_t number) {
    return MapGuard{*this, of_partition_[number]};
  }

  /// Call after a try has failed. Parks, and throws, in the same way.
  void wait_a_moment(RetryDeadline& deadline, FunctionRef<std::string()> why);

  // These park, cancellably.
  void await_first_tries();  ///< Until each peer has connected, or has failed to.
  void await_map(std::uint64_t version);

  /// Makes every wait fail.
  void close();

  Statistics statistics() const;

  bool poll() noexcept override;
  bool prepare_to_sleep() noexcept override;
  void stop() noexcept override;
  void report(runtime::Metrics& metrics) const override;

  /// A member's own router does not wait for a partition that the map does not serve, since that
  /// member may be the one to load it. Nor do the other members decide whether this one is ready.
  bool is_of_a_member = false;

 private:
  /// `choose` gives no peers if one that is needed is down.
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
  std::list<Peer> all_;  // Also those that are ending.
  std::vector<Peer*> up_;
  std::vector<std::vector<Peer*>> of_partition_;
  bool is_whole_ = false;
  std::size_t guards_ = 0;
  bool is_changing_ = false;
  bool is_closed_ = false;
  std::uint64_t waits_ = 0;
  Statistics past_statistics_;
  runtime::Metrics past_metrics_;
  sched::WaitList map_follower_{core_.scheduler()};
  sched::FiberSet fiber_;
};

}  // namespace pippin::kv::cluster
