#pragma once

#include <pippin/rpc/client.h>

#include "rpc/client_connection.h"
#include "rpc/transport.h"
#include "runtime/backoff.h"

namespace pippin::rpc {

/// One core's dealings with one server, over one connection after another. Each connection lives
/// on a fiber of its own, so that no caller's fate decides it.
class Session : public std::enable_shared_from_this<Session> {
 public:
  /// It connects on first need.
  static std::shared_ptr<Session> open(const Endpoint& endpoint, const ClientOptions& options);

  Session(CoreContext& context, Endpoint endpoint, ClientOptions options);

  /// Tries once. Parks.
  void connect();

  MessageBuffer call(const Signature& method, const Outgoing& request, Time deadline);

  /// Fails the calls in flight, and parks until their callers have left.
  void close() noexcept;

 private:
  Meter& meter_of(const Signature& method);
  MessageBuffer run(const PendingCall& pending);

  /// Tries again and again until `patience`, unless it is no use.
  ClientConnection& await_connection(Time deadline, Duration patience);
  void live_a_connection();

  CoreContext& context_;
  sched::Scheduler& scheduler_;
  Endpoint endpoint_;
  ClientOptions options_;
  std::vector<Meter*> meters_;  // By `Signature::index`.

  ClientConnection* current_ = nullptr;
  bool has_connected_ = false;
  bool dialling_ = false;
  runtime::ReconnectBackoff backoff_;
  Duration pause_{};  // Before the next attempt.
  std::optional<Error> last_failure_;
  sched::WaitQueue attempt_ended_;

  bool closed_ = false;
  std::size_t callers_ = 0;
  sched::FiberSet connections_;
};

}  // namespace pippin::rpc
