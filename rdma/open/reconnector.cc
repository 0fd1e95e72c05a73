#include "rdma/open/reconnector.h"

#include <mutex>

#include <pippin/sched/fiber.h>

#include "rdma/open/fabrics.h"

namespace pippin::rdma {

ConnectionInUse& Reconnector::reconnect() {
  core_.scheduler().check_may_park();
  const Time asked = core_.now();
  const std::scoped_lock turn{connecting_};
  if (current_ != nullptr && !current_->connection.has_failed()) return *current_;
  if (asked < next_try_) std::rethrow_exception(failure_);
  current_ = nullptr;
  close_unused();
  try {
    ConnectionInUse& made = connections_.emplace_back(core_, open_node(), options_);
    made.client = start_client(made.connection);
    current_ = &made;
  } catch (const Error& error) {
    const bool is_out_of_reach =
        error.code() == Errc::kUnavailable || error.code() == Errc::kTimedOut;
    failure_ = has_connected_ && is_out_of_reach
                   ? std::make_exception_ptr(
                         Error{Errc::kConnectionLost,
                               fmt::format("lost the memory node, and cannot connect again yet: {}",
                                           error.what())})
                   : std::current_exception();
  }
  has_connected_ |= current_ != nullptr;
  next_try_ =
      core_.now() + backoff_.pause_after(/*has_failed=*/current_ == nullptr, core_.random());
  if (current_ != nullptr) {
    next_try_ = {};
    return *current_;
  }
  close_unused();
  std::rethrow_exception(failure_);
}

std::shared_ptr<Fabric> Reconnector::open_node() {
  if (url_.place.empty()) return first_fabric_;  // An embedded node lasts only as long as this.
  return first_fabric_ ? std::move(first_fabric_) : open_fabric(url_, options_, 0);
}

void Reconnector::break_down(const std::string& why) {
  for (ConnectionInUse& each : connections_)
    each.connection.break_down(Error{Errc::kConnectionLost, why});
}

void Reconnector::close_unused() noexcept {
  const Shield shield;
  for (auto each = connections_.begin(); each != connections_.end();) {
    if (each->users != 0) {
      ++each;
      continue;
    }
    runtime::Metrics last;
    if (each->client) {
      each->client->stop();
      each->client->report(last);
    }
    each->connection.stop();
    each->connection.report(last);
    past_metrics_.add_counts_of(last);
    each = connections_.erase(each);
  }
}

void Reconnector::stop() noexcept {
  current_ = nullptr;
  for (close_unused(); !connections_.empty(); close_unused())
    core_.scheduler().pause(std::chrono::milliseconds{1});
}

bool Reconnector::poll() noexcept {
  bool worked = false;
  for (ConnectionInUse& each : connections_) worked |= each.connection.poll();
  return worked;
}

bool Reconnector::prepare_to_sleep() noexcept {
  return std::ranges::all_of(
      connections_, [](ConnectionInUse& each) { return each.connection.prepare_to_sleep(); });
}

void Reconnector::report(runtime::Metrics& metrics) const {
  metrics.add_counts_of(past_metrics_);
  for (const ConnectionInUse& each : connections_) {
    each.connection.report(metrics);
    if (each.client) each.client->report(metrics);
  }
}

}  // namespace pippin::rdma
