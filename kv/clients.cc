#include "kv/clients.h"

namespace pippin::kv {

Clients::Clients(const std::shared_ptr<rdma::Fabric>& fabric, const Options& options,
                 const PolicyChoice& policy)
    : seats_{"a store", fabric, options.fabric, [&](rdma::Connection& connection) {
               return &connection.core().start<Client>(connection, options, policy);
             }} {}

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
