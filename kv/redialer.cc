#include "kv/redialer.h"

#include "runtime/log.h"

namespace pippin::kv {

void Redialer::Witness::vet(rdma::Connection& connection) {
  const std::uint64_t met = connection.membership().node_instance;
  const std::uint64_t known = std::exchange(instance_, met);
  if (known != 0 && known != met && core_.index() == 0 && !connection.traits().simulated)
    runtime::log("the memory node at {} has restarted, and has only what it had saved", url());
  clock.follow(connection);
}

Duration Redialer::Witness::tend(Client& client) {
  clock.follow(client.connection());
  if (core_.index() == 0) client.look_for_expiries();
  return std::chrono::seconds{1};
}

void Redialer::Witness::keep_to(const Description& store) {
  options_.index = store.index;
  options_.evict = store.evicts;
  options_.keys = store.keys;
}

void Redialer::connect(std::shared_ptr<rdma::Fabric> fabric) {
  tether_.start(std::move(fabric));
  while (tether_.client() == nullptr && !tether_.failure())
    sleep_for(std::chrono::microseconds{200});
  if (tether_.client() == nullptr) std::rethrow_exception(tether_.failure());
  description_ = tether_.client()->describe();
  tether_.keep_to(description_);
  hash_seed_ = tether_.client()->listing().hash_seed;
}

Client::Use Redialer::reach() {
  Client* client = tether_.client();
  if (client == nullptr) [[unlikely]]
    client = tether_.await_try();
  if (client == nullptr) [[unlikely]] {
    fail(Errc::kConnectionLost, "lost the memory node at {}, and cannot connect again yet: {}",
         tether_.url(), tether_.why_not());
  }
  return Client::Use{client};
}

template <class Work>
auto Redialer::on_client(Work work) {
  std::exception_ptr failure;
  std::uint64_t instance = 0;
  {
    const Client::Use client = reach();
    instance = tether_.instance();
    try {
      return work(*client);
    } catch (const Error& error) {
      if (error.code() != Errc::kConnectionLost || !client->connection().has_failed()) throw;
      failure = std::current_exception();
    }
  }
  const Client::Use client{tether_.await_try()};
  if (!client || tether_.instance() != instance) std::rethrow_exception(failure);
  return work(*client);
}

bool Redialer::read(std::string_view key, std::string& value) {
  return on_client([&](Client& client) { return client.read(key, value); });
}

void Redialer::look(std::string_view key, FunctionRef<void(const Holding&)> take) {
  on_client([&](Client& client) { client.look(key, take); });
}

bool Redialer::perform(Write& write) {
  return on_client([&](Client& client) {
    // A node that has started afresh hashes in its own way.
    if (client.listing().hash_seed != hash_seed_) [[unlikely]]
      write.key = client.key_of(write.key.text);
    write.answered = false;
    return client.perform(write);
  });
}

std::uint64_t Redialer::erasure_stamp(std::string_view key) {
  return on_client([&](Client& client) { return client.erasure_stamp(key); });
}

void Redialer::fill(Page& page, std::size_t wanted) {
  on_client([&](Client& client) {
    const PageLoan there = client.take_page();
    there->position = page.position;
    client.fill(*there, wanted);
    page.clear();
    for (const Page::Entry& entry : there->entries) page.add_copy(entry);
    page.position = there->position;
  });
}

std::size_t Redialer::count(Page& page) { return reach()->count(page); }

Statistics Redialer::statistics() const {
  Statistics sum = counters_;
  return sum += tether_.statistics();
}

void Redialer::stop() noexcept {
  errands().finish();
  tether_.stop();
}

void Redialer::report(runtime::Metrics& metrics) const {
  Share::report(metrics);
  tether_.report(metrics);
  if (tether_.client() == nullptr) metrics.hinder(tether_.why_not());
}

}  // namespace pippin::kv
