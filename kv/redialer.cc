#include "kv/redialer.h"

#include "runtime/log.h"

namespace pippin::kv {

void Redialer::Witness::vet(rdma::Connection& connection) {
  const std::uint64_t met = connection.membership().node_instance;
  const std::uint64_t known = std::exchange(instance_, met);
  if (known != 0 && known != met && core_.index() == 0)
    runtime::log("the memory node at {} has restarted, and has only what it had saved", url());
}

void Redialer::connect(std::shared_ptr<rdma::Fabric> fabric) {
  tether_.start(std::move(fabric));
  while (tether_.client() == nullptr && !tether_.failure())
    sleep_for(std::chrono::microseconds{200});
  if (tether_.client() == nullptr) std::rethrow_exception(tether_.failure());
  description_ = tether_.client()->describe();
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

void Redialer::look(std::string_view key, FunctionRef<void(const Holding&)> take) {
  reach()->look(key, take);
}

bool Redialer::perform(Write& write) {
  const Client::Use client = reach();
  // A node that has started afresh hashes in its own way.
  if (client->listing().hash_seed != hash_seed_) [[unlikely]]
    write.key = client->key_of(write.key.text);
  return client->perform(write);
}

void Redialer::fill(Page& page, std::size_t wanted) {
  const Client::Use client = reach();
  const PageLoan there = client->take_page();
  there->position = page.position;
  client->fill(*there, wanted);
  page.clear();
  for (const Page::Entry& entry : there->entries) page.add_copy(entry);
  page.position = there->position;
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
