#include "kv/node/node_connection.h"

#include "kv/gc/heap_client.h"
#include "rdma/open/fabrics.h"
#include "runtime/backoff.h"
#include "runtime/log.h"

namespace pippin::kv {

using namespace std::chrono_literals;

NodeConnection::NodeConnection(runtime::Core& core, std::string url, Options options,
                               const Client::ClusterBinding& binding)
    : Backend{core, options},
      url_{std::move(url)},
      options_{std::move(options)},
      binding_{binding} {
  if (binding_.clock == nullptr) binding_.clock = &node_clock_;
  clock_ = binding_.clock;
}

void NodeConnection::start(std::shared_ptr<rdma::Fabric> fabric) {
  core_.scheduler()
      .spawn(fiber_, {sched::Role::kService},
             [this, first = std::move(fabric)]() mutable { run(std::move(first)); })
      .set_name("node connection");
}

void NodeConnection::connect(std::shared_ptr<rdma::Fabric> fabric) {
  start(std::move(fabric));
  while (client() == nullptr && !failure_) awaiting_try_.wait_cancellably();
  if (client() == nullptr) std::rethrow_exception(failure_);
  description_ = client_->describe();
  hash_seed_ = client_->catalog_entry().hash_seed;

  // If the node restarts empty, the store must be created again with the same settings.
  options_.index = description_.index;
  options_.evict = description_.evicts;
  options_.keys = description_.keys;
}

void NodeConnection::on_connect(rdma::Connection& connection) {
  const std::uint64_t met = connection.membership().node_instance;
  const std::uint64_t known = std::exchange(node_instance_, met);
  if (known != 0 && known != met && core_.index() == 0 && !connection.traits().simulated)
    runtime::log("the memory node at {} has restarted, and has only what it had saved", url_);
  node_clock_.follow(connection);
}

Duration NodeConnection::heartbeat(Client& client) {
  node_clock_.follow(client.connection());
  if (core_.index() == 0) client.look_for_expiries();
  return 1s;
}

ClientRef NodeConnection::reach() {
  Client* client = this->client();
  if (client == nullptr) [[unlikely]]
    client = await_try();
  if (client == nullptr) [[unlikely]] {
    fail(Errc::kConnectionLost, "lost the memory node at {}, and cannot connect again yet: {}",
         url(), why_not());
  }
  return ClientRef{client};
}

template <class Work>
auto NodeConnection::on_client(Work work) {
  std::exception_ptr failure;
  std::uint64_t instance = 0;
  {
    const ClientRef client = reach();
    instance = node_instance_;
    try {
      return work(*client);
    } catch (const Error& error) {
      if (error.code() != Errc::kConnectionLost || !client->connection().has_failed()) throw;
      failure = std::current_exception();
    }
  }
  const ClientRef client{await_try()};
  if (!client || node_instance_ != instance) std::rethrow_exception(failure);
  return work(*client);
}

bool NodeConnection::read(std::string_view key, std::string& value) {
  return on_client([&](Client& client) { return client.read(key, value); });
}

template <class Work>
auto NodeConnection::if_connected(Work work) {
  using Result = std::invoke_result_t<Work, Client&>;
  try {
    const ClientRef current{client()};
    return current ? work(*current) : Result();
  } catch (const Error& error) {
    if (error.code() != Errc::kConnectionLost) throw;
    return Result();
  }
}

std::optional<bool> NodeConnection::try_read(std::string_view key, std::string& value) {
  return if_connected([&](Client& client) { return client.try_read(key, value); });
}

bool NodeConnection::try_perform(Write& write) {
  return if_connected([&](Client& client) {
    return client.catalog_entry().hash_seed == hash_seed_ && client.try_perform(write);
  });
}

void NodeConnection::read_most(std::span<const std::string_view> keys,
                               std::span<std::optional<std::string>> values, KeySet& unanswered) {
  if_connected([&](Client& client) { client.read_most(keys, values, unanswered); });
}

void NodeConnection::look(std::string_view key, FunctionRef<void(const ValueView&)> take) {
  on_client([&](Client& client) { client.look(key, take); });
}

bool NodeConnection::perform(Write& write) {
  return on_client([&](Client& client) {
    // A node that has restarted empty has a new hash seed, so the key must be hashed again.
    if (client.catalog_entry().hash_seed != hash_seed_) [[unlikely]]
      write.key = client.key_of(write.key.text);
    write.answered = false;
    return client.perform(write);
  });
}

std::uint64_t NodeConnection::erasure_stamp(std::string_view key) {
  return on_client([&](Client& client) { return client.erasure_stamp(key); });
}

void NodeConnection::fill(Page& page, std::size_t wanted) {
  on_client([&](Client& client) {
    const PageLoan there = client.take_page();
    there->position = page.position;
    client.fill(*there, wanted);
    page.clear();
    for (const Page::Entry& entry : there->entries) page.add_copy(entry);
    page.position = there->position;
  });
}

void NodeConnection::run(std::shared_ptr<rdma::Fabric> fabric) {
  constexpr Duration kSteady = 200ms;
  runtime::ReconnectBackoff backoff;
  for (Duration pause{}; !is_let_go_; rest(pause)) {
    const Time started = core_.now();
    try {
      dial(std::exchange(fabric, nullptr));
      end_try();
      const sched::PriorityBoost priority_boost{core_.scheduler()};
      for (; !is_let_go_ && client() != nullptr; close_unused()) rest(heartbeat(*client_));
      if (client() == nullptr) client_->connection().throw_failure();
      on_close(*client_);
    } catch (const Error&) {
      failure_ = std::current_exception();
    } catch (const Cancelled&) {
      // `let_go` canceled the fiber while it was connecting.
    }
    const bool was_steady = client_ != nullptr && core_.now() - started > kSteady;
    pause = backoff.pause_after(/*has_failed=*/!was_steady, core_.random());
    client_ = nullptr;
    if (!was_steady) end_try();
    close_unused();
  }
  end_try();
  for (; !sessions_.empty(); close_unused()) core_.scheduler().pause(1ms);
}

void NodeConnection::dial(std::shared_ptr<rdma::Fabric> fabric) {
  is_trying_ = true;
  if (!fabric) fabric = rdma::open_fabric(rdma::parse_fabric_url(url_), options_.fabric, 0);
  auto connection = std::make_unique<rdma::Connection>(core_, std::move(fabric), options_.fabric);
  Session& session = sessions_.emplace_back(Session{std::move(connection)});
  on_connect(*session.connection);
  open_with_areas(*session.connection, [&] {
    session.client = std::make_unique<Client>(*session.connection, options_, binding_);
  });
  client_ = session.client.get();
}

void NodeConnection::end_try() {
  is_trying_ = false;
  awaiting_try_.wake_all();
  on_try_ended();
}

Client* NodeConnection::await_try() {
  // If the connection has just failed, the background fiber is about to notice and reconnect. Wait
  // for that try too.
  is_trying_ |= client_ != nullptr && client() == nullptr;
  while (is_trying_) awaiting_try_.wait();
  return client();
}

void NodeConnection::rest(Duration duration) {
  if (!is_woken_ && !is_let_go_ && duration > Duration{}) resting_.wait(core_.now() + duration);
  is_woken_ = false;
}

void NodeConnection::close_unused() {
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

std::string NodeConnection::why_not() const {
  try {
    if (client_ != nullptr && client() == nullptr) client_->connection().throw_failure();
    if (failure_) std::rethrow_exception(failure_);
  } catch (const Error& error) {
    return error.what();
  }
  return fmt::format("the memory node at {} has not answered yet", url_);
}

void NodeConnection::break_down(const std::string& why) {
  for (Session& session : sessions_)
    session.connection->break_down(Error{Errc::kConnectionLost, why});
}

void NodeConnection::let_go() {
  is_let_go_ = true;
  if (client_ == nullptr) core_.scheduler().cancel(fiber_);
  wake();
}

void NodeConnection::stop() noexcept {
  detached_operations().finish();
  let_go();
  core_.scheduler().wait_for(fiber_);
}

bool NodeConnection::poll() noexcept {
  bool worked = false;
  for (Session& session : sessions_) worked |= session.connection->poll();
  if (client_ != nullptr && client() == nullptr) [[unlikely]]
    resting_.wake_one();
  return worked;
}

bool NodeConnection::prepare_to_sleep() noexcept {
  if (client_ != nullptr && client() == nullptr) resting_.wake_one();
  return std::ranges::all_of(
      sessions_, [](Session& session) { return session.connection->prepare_to_sleep(); });
}

Statistics NodeConnection::statistics() const {
  Statistics sum = counters_;
  sum += past_statistics_;
  for (const Session& session : sessions_) {
    if (session.client) sum += session.client->statistics();
  }
  return sum;
}

void NodeConnection::report(runtime::Metrics& metrics) const {
  Backend::report(metrics);
  report_connections(metrics);
  if (client() == nullptr) metrics.report_not_ready(why_not());
}

void NodeConnection::report_connections(runtime::Metrics& metrics) const {
  metrics.add_counts_of(past_metrics_);
  for (const Session& session : sessions_) {
    session.connection->report(metrics);
    if (session.client) session.client->report(metrics);
  }
}

}  // namespace pippin::kv
