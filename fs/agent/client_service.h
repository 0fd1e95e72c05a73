#pragma once

#include "fs/agent/log_ingester.h"

namespace pippin::fs {

/// Answers an agent's own clients, and has an `Intake` for each.
class FrontDesk {
 public:
  FrontDesk(Replica& replica, Neighbours& neighbours, Workshop workshop, rdma::Options fabric)
      : replica_{replica},
        neighbours_{neighbours},
        workshop_{workshop},
        fabric_{std::move(fabric)} {}

  void offer(rpc::Handlers& handlers);

  /// Sends the clients away, and publishes their logs for as long as `patience` lasts. Parks.
  void close(Duration patience);

  void report(runtime::Metrics& metrics) const;

 private:
  Joined join(const Join& request);
  std::shared_ptr<Intake> intake_of(SessionId session) const;

  /// From this replica, or else from another; it then repairs its own.
  std::vector<std::string> read(const ReadBlocks& request);

  Replica& replica_;
  Neighbours& neighbours_;
  Workshop workshop_;
  rdma::Options fabric_;
  sched::Scheduler& scheduler_ = sched::Scheduler::here();
  std::map<SessionId, std::shared_ptr<Intake>> intakes_;
  sched::Family fibers_;
  bool is_closed_ = false;
  std::uint64_t repaired_blocks_ = 0;
};

}  // namespace pippin::fs
