#include "kv/clients.h"

namespace pippin::kv {

using runtime::Core;

// It delegates so that a failure runs the destructor, which stops what has started.
Clients::Clients(const std::shared_ptr<rdma::Fabric>& fabric, const Options& options)
    : Clients{Core::here().runtime()} {
  const IndexKind& index = IndexKind::named(options.index);
  const PolicyChoice policy = PolicyChoice::parse(options.sync);
  on_each_core([&] {
    Core& core = Core::here();
    Seat& seat = seats_[core.index()];
    seat.connection = &core.start<rdma::Connection>(core, fabric, options.fabric);
    seat.client = &core.start<Client>(*seat.connection, options, index, policy);
  });
}

Clients::~Clients() {
  Core* const caller = Core::of_thread();
  if (!is_ours(caller)) return;
  caller->runtime().call_all(sched::Role::kService, [this] {
    Core& core = Core::here();
    const Seat& seat = seats_[core.index()];
    if (seat.client != nullptr) core.stop(*seat.client);
    if (seat.connection != nullptr) core.stop(*seat.connection);
  });
}

Statistics Clients::statistics() const {
  std::vector<Statistics> of_core(core_count());
  on_each_core([&] { of_core[this_core()] = here().statistics(); });
  Statistics sum;
  for (const Statistics& each : of_core) {
    for (const auto counter : kCounters) sum.*counter += each.*counter;
  }
  return sum;
}

}  // namespace pippin::kv
