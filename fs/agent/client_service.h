#pragma once

#include "fs/agent/log_ingester.h"

namespace pippin::fs {

/// Answers the calls of an agent's own clients, and runs a `LogIngester` for each client.
class ClientService {
 public:
  ClientService(Replica& replica, ChainPeers& peers, Dependencies shared, rdma::Options fabric)
      : replica_{replica}, peers_{peers}, shared_{shared}, fabric_{std::move(fabric)} {}

  void offer(rpc::Handlers& handlers);

  /// Ends the clients' sessions, and spends at most `timeout` on publishing their logs. Parks.
  void close(Duration timeout);

  void report(runtime::Metrics& metrics) const;

 private:
  Joined join(const Join& request);
  std::shared_ptr<LogIngester> ingester_of(SessionId session) const;

  /// Reads blocks from this replica. A block that is missing or damaged here is read from another
  /// replica, and the local copy is then repaired.
  std::vector<std::string> read(const ReadBlocks& request);

  Replica& replica_;
  ChainPeers& peers_;
  Dependencies shared_;
  rdma::Options fabric_;
  sched::Scheduler& scheduler_ = sched::Scheduler::here();
  std::map<SessionId, std::shared_ptr<LogIngester>> ingesters_;
  sched::FiberSet fibers_;
  bool is_closed_ = false;
  std::uint64_t repaired_blocks_ = 0;
};

}  // namespace pippin::fs
