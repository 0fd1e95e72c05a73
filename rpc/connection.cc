#include "rpc/connection.h"

namespace pippin::rpc {

Connection::Connection(CoreContext& context, Side side, std::unique_ptr<Link> link,
                       std::size_t copy_below)
    : context_{context},
      scheduler_{context.core().scheduler()},
      link_{std::move(link)},
      inbox_{scheduler_, *link_},
      outbox_{context, *link_, copy_below},
      side_{side} {
  ++context.counters().connections[static_cast<std::size_t>(side)];
}

Connection::~Connection() { --context_.counters().connections[static_cast<std::size_t>(side_)]; }

void Connection::start() {
  const sched::InheritedAttributes inherited{scheduler_.current().inherited.role};
  const auto receive = [this] { keep_going([this] { inbox_.run(*this); }); };
  const auto send = [this] { keep_going([this] { outbox_.run(); }); };
  scheduler_.spawn(directions_, inherited, receive).set_name("rpc receiver");
  scheduler_.spawn(directions_, inherited, send).set_name("rpc sender");
}

void Connection::keep_going(FunctionRef<void()> direction) {
  try {
    direction();
  } catch (const Error& error) {
    end(error);
  } catch (const std::bad_alloc&) {
    end({Errc::kFull, "this process ran out of memory"});
  } catch (const Cancelled&) {
    end({Errc::kConnectionLost, "this side closed it"});
  }
}

void Connection::end(const Error& cause) {
  if (!ending_) ending_.emplace(cause);
  scheduler_.cancel(directions_);
  tell_news();
}

void Connection::hang_up() noexcept {
  const Shield shield;
  end({Errc::kConnectionLost, "this side closed it"});
  scheduler_.wait_for(directions_);
  link_->shut();
}

}  // namespace pippin::rpc
