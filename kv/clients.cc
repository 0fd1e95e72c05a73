#include "kv/clients.h"

#include "kv/upkeep/bare_client.h"

namespace pippin::kv {

void seat_client(rdma::Seats::Seat& seat, const std::shared_ptr<rdma::Fabric>& fabric,
                 const Options& options) {
  runtime::Core& core = runtime::Core::here();
  seat.connection = &core.start<rdma::Connection>(core, fabric, options.fabric);
  Client* client = nullptr;
  open_with_areas(*seat.connection,
                  [&] { client = &core.start<Client>(*seat.connection, options, Client::Home{}); });
  seat.service = client;
  if (core.index() == 0 && !seat.connection->traits().is_embedded) client->look_for_expiries();
}

Statistics Shares::statistics() const {
  std::vector<Statistics> of_core(core_count());
  on_each_core([&] { of_core[this_core()] = here().statistics(); });
  Statistics sum;
  for (const Statistics& each : of_core) sum += each;
  return sum;
}

}  // namespace pippin::kv
