#pragma once

#include <optional>

#include "rdma/verbs/device/terms.h"
#include "rdma/verbs/ibv/event_channel.h"
#include "runtime/core.h"

// Reliable connections. The connection manager finds the path and carries the handshake, but this
// code moves the queue pairs through their states: on RoCE the connection manager would use the
// client's MTU, regardless of the node's.
namespace pippin::rdma::verbs {

/// How a connected queue pair's packets leave this host.
struct Path {
  ibv_ah_attr address{};
  std::uint16_t partition_index = 0;
};

/// The client's side. Its calls park, cancellably, until `deadline` at most.
class Link {
 public:
  /// Finds the device, and the next hop to `peer`. Without a source, the routing table chooses.
  Link(runtime::Core& core, const std::optional<Source>& source, const Ip& peer, std::uint16_t port,
       Time deadline);

  const rdma_cm_id& id() const { return *id_; }

  Path connect(ibv_qp& queue_pair, const Admission& admission, const Options& options);

  /// Call after `connect`. The core's loop then calls `let_go` if the device is removed.
  void on_removal(std::function<void()> let_go);

 private:
  int milliseconds_left() const;
  void await(int call_result, rdma_cm_event_type expected);
  [[noreturn]] void give_up(std::string_view why) const;

  runtime::Core& core_;
  Ip peer_;
  Time deadline_;
  EventChannel events_;
  Owned<rdma_cm_id> id_;
  std::optional<runtime::Poller::Watch> watch_;
};

/// The access flags of a node's region and queue pairs.
constexpr unsigned remote_access(bool has_atomics) {
  return IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE |
         (has_atomics ? unsigned{IBV_ACCESS_REMOTE_ATOMIC} : 0);
}

/// Listens on any free port, which clients must be told.
Owned<rdma_cm_id> listen_on(const EventChannel& events, const Source& source, int backlog);

/// The node's side: answers the connection request that made `id`.
void accept_link(rdma_cm_id& id, ibv_qp& queue_pair, const Terms& agreed, const Options& options);

}  // namespace pippin::rdma::verbs
