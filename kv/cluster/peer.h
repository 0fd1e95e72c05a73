#pragma once

#include "kv/cluster/map.h"
#include "kv/tether.h"

namespace pippin::kv::cluster {

/// One core's connection to a member of a cluster, and its lease there: see `rdma::Leases`.
class Peer final : public Tether {
 public:
  /// It wakes `waiting` whenever it opens.
  Peer(runtime::Core& core, const Map& map, const Member& member, const Options& options,
       sched::WaitList& waiting)
      : Tether{core, member.url, options, map.id},
        instance_{member.instance},
        lease_{map.lease()},
        waiting_{waiting} {}

  Instance instance() const { return instance_; }

  /// Call once the core has no operation of an earlier epoch left.
  void move_to(std::uint64_t epoch) {
    epoch_ = epoch;
    open_until_ = {};
    nudge();
  }

  /// Whether no client, anywhere, can be at work on the node in another epoch.
  bool is_open(Time now) const { return now < open_until_ && client() != nullptr; }

  /// Whether it has been closed for longer than a fail-over takes.
  bool is_out_of_reach() const { return core_.now() > last_open_ + 2 * lease_; }

  std::string why_closed() const;

 private:
  void vet(rdma::Connection& connection) override;
  Duration tend(Client& client) override;
  void take_leave(Client& client) override;

  Instance instance_;
  Duration lease_;
  sched::WaitList& waiting_;
  std::uint64_t epoch_ = 0;
  Time open_until_{};
  Time last_open_ = core_.now();
  bool is_behind_ = false;
  unsigned waits_ = 0;
};

}  // namespace pippin::kv::cluster
