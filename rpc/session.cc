#include "rpc/session.h"

#include "base/scope_guard.h"
#include "net/socket.h"

namespace pippin::rpc {
namespace {

using namespace std::chrono_literals;

bool is_transient(const Error& error) {
  return error.code() != Errc::kDenied && error.code() != Errc::kIncompatible &&
         error.code() != Errc::kInvalidArgument;
}

}  // namespace

std::shared_ptr<Session> Session::open(const Endpoint& endpoint, const ClientOptions& options) {
  CoreContext& context = CoreContext::here();
  return *context.sessions().insert(std::make_shared<Session>(context, endpoint, options)).first;
}

Session::Session(CoreContext& context, Endpoint endpoint, ClientOptions options)
    : context_{context},
      scheduler_{context.core().scheduler()},
      endpoint_{std::move(endpoint)},
      options_{std::move(options)} {}

void Session::connect() {
  net::explained(
      [&] { return "connect to " + quote(endpoint_.url()); },
      [&] { await_connection(sched::after(scheduler_.now(), endpoint_.options.timeout), 0s); });
}

MessageBuffer Session::call(const Signature& method, const Outgoing& request, Time deadline) {
  if (closed_) fail(Errc::kMisuse, "cannot call {}: the runtime is stopping", method.name);
  scheduler_.check_may_park();
  const Time now = scheduler_.now();
  const PendingCall pending{method, request, meter_of(method), now,
                            deadline != sched::kNever ? deadline : now + options_.call_timeout};
  Outcome outcome = Outcome::kCancelled;
  const ScopeGuard account{[&] {
    --pending.meter.in_flight;
    --callers_;
    pending.meter.count(outcome, scheduler_.now() - pending.began);
  }};
  ++pending.meter.in_flight;
  ++callers_;

  try {
    MessageBuffer response = run(pending);
    outcome = Outcome::kOk;
    return response;
  } catch (const RemoteError&) {
    outcome = Outcome::kFailed;
    throw;
  } catch (const Error& error) {
    outcome = error.code() == Errc::kTimedOut ? Outcome::kTimedOut : Outcome::kFailed;
    fail(code_of(error), "cannot call {} at {}: {}", method.name, quote(endpoint_.url()),
         error.what());
  }
}

void Session::close() noexcept {
  if (std::exchange(closed_, true)) return;
  const Shield shield;
  scheduler_.cancel(connections_);
  scheduler_.wait_for(connections_);
  attempt_ended_.wake_all();
  while (callers_ != 0) scheduler_.yield();
  context_.sessions().erase(shared_from_this());
}

Meter& Session::meter_of(const Signature& method) {
  if (method.index >= meters_.size()) meters_.resize(method.index + 1);
  Meter*& meter = meters_[method.index];
  if (meter == nullptr) meter = &context_.meter(Side::kClient, method.name);
  return *meter;
}

MessageBuffer Session::run(const PendingCall& pending) {
  if (pending.deadline <= pending.began) fail(Errc::kTimedOut, "its deadline had passed already");
  for (;;) {
    const bool is_ready = current_ != nullptr && current_->takes_calls();
    ClientConnection& connection =
        is_ready ? *current_ : await_connection(pending.deadline, options_.reconnect_timeout);
    if (std::optional<MessageBuffer> response = connection.call(pending))
      return std::move(*response);
  }
}

ClientConnection& Session::await_connection(Time deadline, Duration timeout) {
  static constexpr sched::WaitKind kConnection{"an RPC connection", sched::Reach::kWorld};
  const Time last_try = scheduler_.now() + timeout;
  for (bool has_tried = false; current_ == nullptr || !current_->takes_calls(); has_tried = true) {
    if (closed_) fail(Errc::kUnavailable, "the client was closed");
    if (has_tried && last_failure_) {
      if (!is_transient(*last_failure_)) throw Error{*last_failure_};
      if (scheduler_.now() >= last_try)
        fail(Errc::kUnavailable, "{}; check that the server runs there", last_failure_->what());
    }
    if (!dialling_) {
      scheduler_.spawn(connections_, {sched::Role::kService}, [this] { run_connection(); });
      dialling_ = true;
    }
    const Time limit = timeout != 0s ? std::min(deadline, last_try) : deadline;
    if (!attempt_ended_.wait(kConnection, limit)) {
      fail(limit == deadline ? Errc::kTimedOut : Errc::kUnavailable,
           "no connection was made in time{}{}", last_failure_ ? ": " : "",
           last_failure_ ? last_failure_->what() : "");
    }
  }
  return *current_;
}

void Session::run_connection() {
  set_fiber_name("rpc connection");
  std::optional<ClientConnection> connection;
  try {
    sleep_for(pause_);
    connection.emplace(context_, endpoint_.transport->dial(context_, endpoint_),
                       options_.copy_below);
    connection->open(sched::after(scheduler_.now(), endpoint_.options.timeout));
    last_failure_.reset();
  } catch (const Error& error) {
    last_failure_.emplace(error);
  }
  dialling_ = false;
  attempt_ended_.wake_all();
  pause_ = backoff_.pause_after(last_failure_.has_value(), context_.core().random());
  if (last_failure_) return;

  context_.counters().reconnections += std::exchange(has_connected_, true) ? 1 : 0;
  current_ = &*connection;
  const ScopeGuard forget{[&] {
    if (current_ == &*connection) current_ = nullptr;
  }};
  connection->await_last_call();
}

}  // namespace pippin::rpc
