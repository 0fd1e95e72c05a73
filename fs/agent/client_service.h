#pragma once

#include "fs/agent/log_ingester.h"

namespace pippin::fs {

/// Answers an agent's own clients, and has an `LogIngester` for each.
class ClientService {
 public:
  ClientService(Replica& replica, ChainPeers& peers, Dependencies shared, rdma::Options fabric)
      : replica_{replica}, peers_{peers}, shared_{shared}, fabric_{std::move(fabric)} {}

  void offer(rpc::Handlers& handlers);

  /// Sends the clients away, and publishes their logs for as long as `patience` lasts. Parks.
  void close(Duration patience);

  void report(runtime::Metrics& metrics) const;

 private:
  Joined join(const Join& request);
  std::shared_ptr<LogIngester> ingester_of(SessionId session) const;

  /// From this replica, or else from another; it then repairs its own.
  std::vector<std::string> read(const ReadBlocks& request);

  Replica& replica_;
  ChainPeers& peers_;
  Dependencies shared_;
  rdma::Options fabric_;
  sched::Scheduler& scheduler_ = sched::Scheduler::here();
  std::map<SessionId, std::shared_ptr<LogIngester>> intakes_;
  sched::FiberSet fibers_;
  bool is_closed_ = false;
  std::uint64_t repaired_blocks_ = 0;
};

}  // namespace pippin::fs
