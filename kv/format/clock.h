#pragma once

#include <optional>

#include "rdma/connection.h"

namespace pippin::kv {

/// One core's estimate of the memory node's time of day. Keys expire by that time, so no client's
/// own clock matters. Between two readings from the node, the estimate advances with the core's
/// monotonic clock.
class StoreClock {
 public:
  /// The clock shows this host's time until it is set.
  explicit StoreClock(const sched::Scheduler& scheduler) : scheduler_{scheduler} {}

  /// The time since 1970.
  Duration now() const {
    return offset_ ? scheduler_.now().time_since_epoch() + *offset_
                   : scheduler_.calendar_time().time_since_epoch();
  }

  /// Milliseconds since 1970, the unit in which times are stored.
  std::uint64_t now_ms() const {
    return static_cast<std::uint64_t>(now() / std::chrono::milliseconds{1});
  }

  /// Whether `time_ms`, in the unit of `now_ms`, has come. A time of 0 means never.
  bool has_passed(std::uint64_t time_ms) const { return time_ms != 0 && time_ms <= now_ms(); }

  bool is_set() const { return offset_.has_value(); }
  void set(Duration time) { offset_ = time - scheduler_.now().time_since_epoch(); }

  /// Sends a request to the node, and sets the clock from the time in the reply. Parks.
  rdma::NodeReply ask(rdma::Connection& connection, const rdma::NodeRequest& request) {
    const Time asked = scheduler_.now();
    const rdma::NodeReply reply = connection.ask(request);
    // The node read its clock at some point during the round trip, so keep our estimate if it is
    // consistent with that. Otherwise take the reply's time: it is slightly behind, but a clock
    // that is behind expires no key early.
    const Duration own = now();
    set(own >= reply.time && own <= reply.time + (scheduler_.now() - asked) ? own : reply.time);
    return reply;
  }

  /// Sets the clock from the node's, unless the node is embedded. Parks.
  void follow(rdma::Connection& connection) {
    if (!connection.traits().is_embedded) ask(connection, {.kind = rdma::NodeRequest::Kind::kTime});
  }

 private:
  const sched::Scheduler& scheduler_;
  std::optional<Duration> offset_;
};

}  // namespace pippin::kv
