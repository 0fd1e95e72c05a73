#pragma once

#include "kv/format/cluster_map.h"
#include "kv/node/node_connection.h"

namespace pippin::kv::cluster {

/// One core's connection to a member of a cluster, and its lease there: see `rdma::Leases`.
class Peer final : public NodeConnection {
 public:
  /// What a core's peers have in common.
  struct Common {
    Client::ClusterBinding binding;
    sched::WaitList& waiting;       ///< Is woken whenever a peer opens, or ends a try to connect.
    std::function<void()> on_time;  ///< Is called when a peer has read its node's clock.
  };

  Peer(runtime::Core& core, const Map& map, const Member& member, const Options& options,
       const Common& common)
      : NodeConnection{core, member.url, options, common.binding},
        instance_{member.instance},
        lease_{map.lease()},
        common_{common} {}

  Instance instance() const { return instance_; }

  /// Closes the peer until the node grants a lease for this map version. Call once the core has no
  /// operation left that uses an earlier version.
  void move_to(std::uint64_t version) {
    version_ = version;
    open_until_ = {};
    wake();
  }

  /// Whether the peer is connected and holds a lease. If so, no client anywhere can be working on
  /// the node under another map version.
  bool is_open(Time now) const { return now < open_until_ && client() != nullptr; }

  /// Whether the peer has been closed for longer than a fail-over takes.
  bool is_out_of_reach() const { return core_.now() > last_open_ + 2 * lease_; }

  /// Whether the peer has been closed for longer than a change of the map takes.
  bool is_suspect() const { return !is_open(core_.now()) && core_.now() > last_open_ + lease_ / 2; }

  std::string why_closed() const;

 private:
  void on_try_ended() override { common_.waiting.wake_all(); }
  void on_connect(rdma::Connection& connection) override;
  Duration heartbeat(Client& client) override;
  void on_close(Client& client) override;

  Instance instance_;
  Duration lease_;
  const Common& common_;
  std::uint64_t version_ = 0;
  Time open_until_{};
  Time last_open_ = core_.now();
  bool is_behind_ = false;
  unsigned waits_ = 0;
};

}  // namespace pippin::kv::cluster
