#include "kv/tether.h"

#include "kv/upkeep/bare_client.h"

namespace pippin::kv {

using namespace std::chrono_literals;

Tether::Tether(runtime::Core& core, std::string url, Options options, const Client::Home& home)
    : core_{core}, options_{std::move(options)}, url_{std::move(url)}, home_{home} {}

void Tether::start(std::shared_ptr<rdma::Fabric> fabric) {
  core_.scheduler()
      .spawn(fiber_, {sched::Role::kService},
             [this, first = std::move(fabric)]() mutable { run(std::move(first)); })
      .set_name("tether");
}

void Tether::run(std::shared_ptr<rdma::Fabric> fabric) {
  constexpr Duration kShortestPause = 5ms;
  constexpr Duration kLongestPause = 200ms;
  for (Duration pause{}; !is_let_go_; rest(pause)) {
    const Time started = core_.now();
    try {
      dial(std::exchange(fabric, nullptr));
      end_try();
      const sched::RightOfWay right_of_way{core_.scheduler()};
      for (; !is_let_go_ && client() != nullptr; tidy()) rest(tend(*client_));
      if (client() == nullptr) client_->connection().throw_failure();
      take_leave(*client_);
    } catch (const Error&) {
      failure_ = std::current_exception();
    } catch (const Cancelled&) {
      // It was let go of while it dialled.
    }
    const bool was_steady = client_ != nullptr && core_.now() - started > kLongestPause;
    pause = was_steady ? Duration{} : std::clamp(2 * pause, kShortestPause, kLongestPause);
    client_ = nullptr;
    if (!was_steady) end_try();
    tidy();
  }
  end_try();
  for (; !sessions_.empty(); tidy()) core_.scheduler().pause(1ms);
}

void Tether::dial(std::shared_ptr<rdma::Fabric> fabric) {
  is_trying_ = true;
  if (!fabric) fabric = rdma::open_fabric(rdma::Url::parse(url_), options_.fabric, 0);
  auto connection = std::make_unique<rdma::Connection>(core_, std::move(fabric), options_.fabric);
  Session& session = sessions_.emplace_back(Session{std::move(connection)});
  vet(*session.connection);
  open_with_areas(*session.connection, [&] {
    session.client = std::make_unique<Client>(*session.connection, options_, home_);
  });
  client_ = session.client.get();
}

void Tether::end_try() {
  is_trying_ = false;
  awaiting_try_.wake_all();
}

Client* Tether::await_try() {
  is_trying_ |= client_ != nullptr && client() == nullptr;  // The fiber is about to hear of it.
  while (is_trying_) awaiting_try_.wait();
  return client();
}

void Tether::rest(Duration duration) {
  if (!is_nudged_ && !is_let_go_ && duration > Duration{}) resting_.wait(core_.now() + duration);
  is_nudged_ = false;
}

void Tether::tidy() {
  const Shield shield;
  for (auto session = sessions_.begin(); session != sessions_.end();) {
    Client* const client = session->client.get();
    if (client != nullptr && (client == client_ || client->is_in_use())) {
      ++session;
      continue;
    }
    if (client != nullptr) client->stop();
    session->connection->stop();
    runtime::Metrics last;
    session->connection->report(last);
    if (client != nullptr) {
      client->report(last);
      past_statistics_ += client->statistics();
    }
    past_metrics_.add_counts_of(last);
    session = sessions_.erase(session);
  }
}

std::string Tether::why_not() const {
  try {
    if (client_ != nullptr && client() == nullptr) client_->connection().throw_failure();
    if (failure_) std::rethrow_exception(failure_);
  } catch (const Error& error) {
    return error.what();
  }
  return fmt::format("the memory node at {} has not answered yet", url_);
}

void Tether::break_down(const std::string& why) {
  for (Session& session : sessions_)
    session.connection->break_down(Error{Errc::kConnectionLost, why});
}

void Tether::let_go() {
  is_let_go_ = true;
  if (client_ == nullptr) core_.scheduler().cancel(fiber_);
  nudge();
}

void Tether::stop() noexcept {
  let_go();
  core_.scheduler().wait_for(fiber_);
}

bool Tether::poll() noexcept {
  bool worked = false;
  for (Session& session : sessions_) worked |= session.connection->poll();
  if (client_ != nullptr && client() == nullptr) [[unlikely]]
    resting_.wake_one();
  return worked;
}

bool Tether::prepare_to_sleep() noexcept {
  if (client_ != nullptr && client() == nullptr) resting_.wake_one();
  return std::ranges::all_of(
      sessions_, [](Session& session) { return session.connection->prepare_to_sleep(); });
}

Statistics Tether::statistics() const {
  Statistics sum = past_statistics_;
  for (const Session& session : sessions_) {
    if (session.client) sum += session.client->statistics();
  }
  return sum;
}

void Tether::report(runtime::Metrics& metrics) const {
  metrics.add_counts_of(past_metrics_);
  for (const Session& session : sessions_) {
    session.connection->report(metrics);
    if (session.client) session.client->report(metrics);
  }
}

}  // namespace pippin::kv
