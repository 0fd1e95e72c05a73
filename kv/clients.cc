#include "kv/clients.h"

namespace pippin::kv {

void seat_client(rdma::Seats::Seat& seat, const std::shared_ptr<rdma::Fabric>& fabric,
                 const Options& options) {
  runtime::Core& core = runtime::Core::here();
  seat.connection = &core.start<rdma::Connection>(core, fabric, options.fabric);
  seat.service = &core.start<Client>(*seat.connection, options);
}

Statistics Shares::statistics() const {
  std::vector<Statistics> of_core(core_count());
  on_each_core([&] { of_core[this_core()] = here().statistics(); });
  Statistics sum;
  for (const Statistics& each : of_core) sum += each;
  return sum;
}

}  // namespace pippin::kv
