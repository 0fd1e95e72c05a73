#include "kv/cluster/client/peer.h"

namespace pippin::kv::cluster {

void Peer::on_connect(rdma::Connection& connection) {
  open_until_ = {};
  if (connection.membership().node_instance != instance_)
    fail(Errc::kUnavailable, "the memory node at {} is another than the cluster knows", url());
  node_clock_.follow(connection);
  common_.on_time();
}

Duration Peer::heartbeat(Client& client) {
  const std::uint64_t version = version_;
  const Time asked = core_.now();
  const auto verdict = static_cast<rdma::LeaseVerdict>(
      node_clock_
          .ask(client.connection(), {.kind = rdma::NodeRequest::Kind::kLease,
                                     .size = static_cast<std::uint64_t>(lease_.count()),
                                     .map_version = version})
          .found);
  common_.on_time();
  is_behind_ = verdict == rdma::LeaseVerdict::kBehind;
  if (verdict != rdma::LeaseVerdict::kOpen || version != version_) {
    constexpr unsigned kMostDoublings = 5;
    return lease_ / 2048 * (1U << std::min(waits_++, kMostDoublings));
  }
  if (!is_open(core_.now())) common_.waiting.wake_all();
  open_until_ = asked + lease_ - lease_ / 16;  // The node's clock may run faster.
  last_open_ = asked;
  waits_ = 0;
  return lease_ / 4;
}

void Peer::on_close(Client& client) {
  client.connection().ask({.kind = rdma::NodeRequest::Kind::kLease});
}

std::string Peer::why_closed() const {
  if (client() == nullptr) return why_not();
  return fmt::format(
      "the memory node at {} {}", url(),
      is_behind_ ? "knows a later map than this client; check that this client can reach etcd"
                 : "has not renewed this client's lease");
}

}  // namespace pippin::kv::cluster
