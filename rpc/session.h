#pragma once

#include <pippin/rpc/client.h>

#include "rpc/client_connection.h"
#include "rpc/transport.h"
#include "runtime/backoff.h"

namespace pippin::rpc {

/// One core's session with one server, which reconnects as needed. Each connection is owned by a
/// fiber of its own, so that cancelling or timing out a caller does not affect the connection.
class Session : public std::enable_shared_from_this<Session> {
 public:
  /// Creates a session, which connects when first needed.
  static std::shared_ptr<Session> open(const Endpoint& endpoint, const ClientOptions& options);

  Session(CoreContext& context, Endpoint endpoint, ClientOptions options);

  /// Makes one attempt to connect. Parks.
  void connect();

  MessageBuffer call(const Signature& method, const Outgoing& request, Time deadline);

  /// Fails the calls in flight, and parks until their callers have returned.
  void close() noexcept;

 private:
  Meter& meter_of(const Signature& method);
  MessageBuffer run(const PendingCall& pending);

  /// Parks until there is a connection. Retries for up to `timeout`, unless the error is
  /// permanent, such as a wrong secret.
  ClientConnection& await_connection(Time deadline, Duration timeout);
  void run_connection();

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
