#pragma once

#include <list>

#include "base/url.h"
#include "rdma/connection.h"
#include "runtime/backoff.h"
#include "runtime/metrics.h"
#include "sched/wait_list.h"

namespace pippin::rdma {

/// Whether the error says that a node cannot be reached at the moment.
inline bool is_out_of_reach(const Error& error) {
  return error.code() == Errc::kConnectionLost || error.code() == Errc::kUnavailable ||
         error.code() == Errc::kTimedOut;
}

/// One connection of a `Reconnector`, and the service that works on it, if any.
struct ConnectionInUse {
  ConnectionInUse(runtime::Core& core, std::shared_ptr<Fabric> fabric, const Options& options)
      : connection{core, std::move(fabric), options} {}

  Connection connection;
  std::unique_ptr<runtime::Service> client;
  std::size_t users = 0;  ///< A connection that has failed stays until this is 0.
};

/// Gives one core a new connection to a memory node when a caller finds that the last has failed.
/// It has a fiber only while it connects, so it suits a client that does nothing between calls.
class Reconnector : public runtime::Service {
 public:
  /// The first connection uses `fabric`, unless that is null.
  Reconnector(runtime::Core& core, Options options, Url url, std::shared_ptr<Fabric> fabric)
      : core_{core},
        options_{std::move(options)},
        url_{std::move(url)},
        first_fabric_{std::move(fabric)} {}

  /// The connection, which is made first if there is none that works. Parks only then, cancellably.
  /// Callers share one try, and for a short while after a try has failed they all get its error.
  ConnectionInUse& reach() { return *reach_by(sched::kNever); }

  /// The same, but returns null if the try is still going on at the deadline.
  ConnectionInUse* reach_by(Time deadline) {
    if (is_connected()) [[likely]]
      return current_;
    return await_connection(deadline);
  }

  bool poll() noexcept override;
  bool prepare_to_sleep() noexcept override;
  void stop() noexcept override;
  void report(runtime::Metrics& metrics) const override;

 protected:
  /// It may park, and throws to refuse the connection.
  virtual std::unique_ptr<runtime::Service> start_client(Connection& connection) = 0;

  /// Fails every connection, so that the next caller makes a new one.
  void break_down(const std::string& why);

  runtime::Core& core_;
  Options options_;
  Url url_;  // For the next connection.

 private:
  bool is_connected() const { return current_ != nullptr && !current_->connection.has_failed(); }
  ConnectionInUse* await_connection(Time deadline);
  void connect();
  std::shared_ptr<Fabric> open_node();
  void close_unused() noexcept;

  std::shared_ptr<Fabric> first_fabric_;
  std::list<ConnectionInUse> connections_;
  ConnectionInUse* current_ = nullptr;
  bool has_connected_ = false;
  sched::FiberSet connecting_;
  bool is_connecting_ = false;
  sched::WaitList waiting_{core_.scheduler()};
  runtime::ReconnectBackoff backoff_;
  std::exception_ptr failure_;
  Time next_try_{};
  runtime::Metrics past_metrics_;
};

}  // namespace pippin::rdma
