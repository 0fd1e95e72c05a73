#pragma once

#include <optional>

#include "rdma/connection.h"

namespace pippin::kv {

/// The time of day by which keys expire, as one core reckons it. It is that of the memory node, so
/// that no client's clock matters. Between two readings it runs on the core's monotonic clock.
class StoreClock {
 public:
  /// Until it is set, it is this host's.
  explicit StoreClock(const sched::Scheduler& scheduler) : scheduler_{scheduler} {}

  /// Since 1970.
  Duration now() const {
    return offset_ ? scheduler_.now().time_since_epoch() + *offset_
                   : scheduler_.calendar_time().time_since_epoch();
  }

  /// As the formats have it.
  std::uint64_t now_ms() const {
    return static_cast<std::uint64_t>(now() / std::chrono::milliseconds{1});
  }

  /// Whether such a time has come. 0 never does.
  bool has_passed(std::uint64_t time_ms) const { return time_ms != 0 && time_ms <= now_ms(); }

  bool is_set() const { return offset_.has_value(); }
  void set(Duration time) { offset_ = time - scheduler_.now().time_since_epoch(); }

  /// Makes a request, and sets the clock by its reply. Parks.
  rdma::NodeReply ask(rdma::Connection& connection, const rdma::NodeRequest& request) {
    const Time asked = scheduler_.now();
    const rdma::NodeReply reply = connection.ask(request);
    // The node has read its clock at some time in the round trip. To be late removes no key early.
    const Duration own = now();
    set(own >= reply.time && own <= reply.time + (scheduler_.now() - asked) ? own : reply.time);
    return reply;
  }

  /// Parks.
  void follow(rdma::Connection& connection) {
    if (!connection.traits().is_embedded) ask(connection, {.kind = rdma::NodeRequest::Kind::kTime});
  }

 private:
  const sched::Scheduler& scheduler_;
  std::optional<Duration> offset_;
};

}  // namespace pippin::kv
