#include "rpc/server_connection.h"

namespace pippin::rpc {

/// One call while its handler runs. The call is answered exactly once, whatever happens.
class ServerConnection::Serving final : public Call {
 public:
  Serving(ServerConnection& connection, const Header& request, Time arrived)
      : Call{arrived + std::chrono::milliseconds{request.timeout_ms}},
        connection_{connection},
        meter_{connection.meter_of(request.method)},
        call_{request.call},
        weight_{request.weight()},
        arrived_{arrived} {
    connection_.held_bytes_ += weight_;
    ++meter_.in_flight;
    meter_.request_bytes += request.size;
  }

  ~Serving() override {
    sched::FiberState*& handler = connection_.slots_[call_].handler;
    if (handler == &connection_.scheduler_.current()) handler = nullptr;
    connection_.held_bytes_ -= weight_;
    --meter_.in_flight;
    meter_.count(outcome_, connection_.scheduler_.now() - arrived_);
  }

  void give_up(Outcome outcome, Errc code, std::string_view message) {
    if (is_answered_) return;
    outcome_ = outcome;
    if (!is_released_) connection_.release(call_);
    connection_.post_failure(call_, code, message);
  }

 private:
  void respond(const Outgoing& response) override {
    Outbox& outbox = connection_.outbox_;
    const wire::Extent extent = outbox.measure(response);
    const auto size = static_cast<std::uint32_t>(extent.size);
    OutgoingMessage outgoing{
        outbox, {.kind = Kind::kResponse, .call = call_, .size = size}, response, extent};
    // Release the slot before waiting: the client may reuse it before this fiber learns that the
    // response was sent, and that request would then look like a protocol violation.
    connection_.release(call_);
    is_released_ = is_answered_ = true;
    meter_.response_bytes += size;
    try {
      outgoing.await_sent();
    } catch (const Cancelled&) {
      is_answered_ = !outgoing.has_slices_left();
      throw;
    }
  }

  ServerConnection& connection_;
  Meter& meter_;
  std::uint16_t call_;
  std::size_t weight_;
  Time arrived_;
  Outcome outcome_ = Outcome::kOk;
  bool is_released_ = false;
  bool is_answered_ = false;
};

ServerConnection::ServerConnection(CoreContext& context, std::unique_ptr<Link> link,
                                   const Offer& offer)
    : Connection{context, Side::kServer, std::move(link), offer.options().copy_below},
      offer_{offer},
      meters_(offer.directory().methods.size()) {}

ServerConnection::~ServerConnection() {
  const Shield shield;
  hang_up();
  scheduler_.cancel(handlers_);
  scheduler_.wait_for(handlers_);
}

void ServerConnection::serve() {
  start();
  const Outgoing directory = Outgoing::of(offer_.directory());
  const wire::Extent extent = outbox_.measure(directory);
  const Header header{.kind = Kind::kDirectory, .size = static_cast<std::uint32_t>(extent.size)};
  OutgoingMessage{outbox_, header, directory, extent}.await_sent();
  has_sent_directory_ = true;
  await_end();
  if (ending()->code() != Errc::kConnectionLost) throw Error{*ending()};
}

void ServerConnection::dismiss(Time deadline) {
  if (!has_sent_directory_ || deadline <= scheduler_.now()) return;
  outbox_.post({.kind = Kind::kGoodbye});
  await_end(deadline);
}

void ServerConnection::expect(const Header& header) {
  if (header.kind == Kind::kCancel && header.size == 0 && header.call < slots_.size()) return;
  if (header.kind != Kind::kRequest || header.method >= meters_.size()) {
    report_breach("a frame that is no request for any method", header);
  }
  const unsigned max_calls = offer_.options().max_calls;
  if (header.call >= slots_.size() && header.call < max_calls) slots_.resize(header.call + 1);
  // The server counts a credit as returned once it posts the answer, but a client may reuse the
  // credit only after reading that answer. Without this check, a client that never reads could make
  // answers pile up without limit.
  const bool ignores_answers =
      outbox_.waiting() > 2 * max_calls + 2 || held_bytes_ > 2 * kLargeWindow;
  if (header.call >= max_calls || slots_[header.call].taken ||
      large_bytes_ + header.weight() > kLargeWindow || ignores_answers) {
    report_breach("a request beyond its credits", header);
  }
  slots_[header.call] = {
      .arrived = inbox_.last_arrival(), .weight = header.weight(), .taken = true};
  large_bytes_ += header.weight();
}

void ServerConnection::deliver(const Header& header, MessageBuffer message) {
  if (header.kind == Kind::kRequest) [[likely]]
    return start_handler(header, std::move(message));
  const Slot& slot = slots_[header.call];
  if (slot.handler != nullptr) {
    scheduler_.cancel(*slot.handler);
  } else if (slot.taken) {
    release(header.call);
    post_failure(header.call, Errc::kCancelled, "the request was cancelled on its way");
  }
}

void ServerConnection::start_handler(const Header& request, MessageBuffer message) {
  const Time arrived = slots_[request.call].arrived;
  try {
    slots_[request.call].handler =
        &scheduler_.spawn(handlers_, scheduler_.current().inherited,
                          [this, request, arrived, own = std::move(message)] {
                            handle(request, own.bytes(), arrived);
                          });
  } catch (const Error& error) {
    release(request.call);
    post_failure(request.call, Errc::kUnavailable, error.what());
  }
}

void ServerConnection::handle(const Header& request, Bytes message, Time arrived) {
  Serving call{*this, request, arrived};
  try {
    const bool finished = sched::run_until(call.deadline(), [&] {
      scheduler_.check_may_park();  // Skip the handler if the caller has already cancelled.
      offer_.serve(request.method, message, call);
    });
    if (!finished) call.give_up(Outcome::kTimedOut, Failure::kOutOfTime, {});
  } catch (const Cancelled&) {
    // The request carries its time-out in whole milliseconds, rounded up, so the caller may time
    // out and cancel just before the deadline here. Count that as a time-out.
    const bool is_due = call.deadline() - scheduler_.now() <= std::chrono::milliseconds{1};
    call.give_up(is_due ? Outcome::kTimedOut : Outcome::kCancelled, Errc::kCancelled,
                 "the handler was cancelled");
  } catch (const Error& error) {
    call.give_up(Outcome::kFailed, code_of(error), error.what());
  } catch (const std::exception& error) {
    call.give_up(Outcome::kFailed, Errc::kFailed, error.what());
  } catch (...) {
    call.give_up(Outcome::kFailed, Errc::kFailed, "the handler threw what is no std::exception");
  }
}

void ServerConnection::release(std::uint16_t call) {
  slots_[call].taken = false;
  large_bytes_ -= slots_[call].weight;
}

void ServerConnection::post_failure(std::uint16_t call, Errc code, std::string_view message) {
  const Failure failure{static_cast<std::uint16_t>(code),
                        message.substr(0, Failure::kLongestMessage)};
  outbox_.post({.kind = Kind::kFailure, .call = call}, Outgoing::of(failure));
}

Meter& ServerConnection::meter_of(std::uint32_t method) {
  Meter*& meter = meters_[method];
  if (meter == nullptr)
    meter = &context_.meter(Side::kServer, offer_.directory().methods[method].name);
  return *meter;
}

}  // namespace pippin::rpc
