#include "rdma/open/reconnector.h"

#include <pippin/sched/fiber.h>

#include "rdma/open/fabrics.h"

namespace pippin::rdma {

ConnectionInUse* Reconnector::await_connection(Time deadline) {
  sched::Scheduler& scheduler = core_.scheduler();
  scheduler.check_may_park();
  if (!is_connecting_ && core_.now() >= next_try_) {
    scheduler.spawn(connecting_, {sched::Role::kService}, [this] { connect(); })
        .set_name("reconnector");
    is_connecting_ = true;
  }
  while (is_connecting_) {
    if (waiting_.wait_cancellably(deadline) == sched::Woken::kByDeadline) return nullptr;
  }
  if (current_ == nullptr) std::rethrow_exception(failure_);
  return current_;
}

void Reconnector::connect() {
  current_ = nullptr;
  close_unused();
  try {
    ConnectionInUse& made = connections_.emplace_back(core_, open_node(), options_);
    made.client = start_client(made.connection);
    current_ = &made;
  } catch (const Error& error) {
    const std::string lost = "lost the memory node, and cannot connect again yet: ";
    failure_ = has_connected_ && is_out_of_reach(error)
                   ? std::make_exception_ptr(Error{Errc::kConnectionLost, lost + error.what()})
                   : std::current_exception();
  } catch (...) {
    failure_ = std::current_exception();
  }
  has_connected_ |= current_ != nullptr;
  next_try_ =
      core_.now() + backoff_.pause_after(/*has_failed=*/current_ == nullptr, core_.random());
  if (current_ == nullptr) close_unused();
  is_connecting_ = false;
  waiting_.wake_all();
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
  core_.scheduler().cancel(connecting_);
  core_.scheduler().wait_for(connecting_);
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
