#pragma once

#include "fs/agent/head_link.h"
#include "rdma/batch.h"

namespace pippin::fs {

/// What the log ingesters of one agent share.
struct Dependencies {
  HeadLink& head;
  runtime::StageFigures& figures;
  unsigned chunks_in_flight = 0;
  std::uint64_t fetched_bytes = 0;
  std::uint64_t coalesced_bytes = 0;
};

/// Ingests the log of one client of this agent. It reaches the log with one-sided verbs only, cuts
/// the log into chunks, and sends each chunk through a pipeline to the head. Calls park.
class LogIngester {
 public:
  LogIngester(Dependencies& shared, const Join& join, const rdma::Options& fabric);
  LogIngester(const LogIngester&) = delete;
  LogIngester& operator=(const LogIngester&) = delete;

  SessionId session() const { return session_; }

  /// Runs until the client has left, has died, or has been silent while another client needs one of
  /// its leases. It then publishes the rest of the log, and only after that ends the session.
  void run();

  /// Returns once the log up to `position` is on every replica's disk. A partial chunk before
  /// `position` is sent at once, without waiting for more entries.
  void flush(std::uint64_t position);

  Recalls watch(const Watch& watch);

  /// Makes `run` finish. Never parks.
  void end(std::string why);

  /// Handles a client's orderly exit. Returns once `run` has ended; throws if any of the log is
  /// lost.
  void end_session();

 private:
  struct Chunk {
    Publish segment;
    std::unique_ptr<rdma::Buffer> buffer{};
    std::vector<LoggedEntry> entries{};
    std::shared_ptr<Payload> payload{};
    std::size_t size() const { return segment.end - segment.start; }
  };

  struct Disconnect {
    void operator()(rdma::Connection* connection) const { connection->core().stop(*connection); }
  };

  std::vector<runtime::Pipeline<Chunk>::Stage> stages();
  void fetch(Chunk& chunk);
  static void verify(Chunk& chunk);
  void coalesce(Chunk& chunk);
  void compress(Chunk& chunk);
  void acknowledge(Chunk& chunk);

  /// Returns whether the log has grown.
  bool cut_chunks();
  void follow_log();
  void guard();
  bool is_client_gone() const;
  void check() const;

  Dependencies& shared_;
  std::unique_ptr<rdma::Connection, Disconnect> log_;
  std::uint64_t capacity_ = 0;
  SessionId session_ = 0;

  // Positions in the log.
  std::uint64_t head_ = 0;
  std::uint64_t cut_ = 0;
  std::uint64_t demanded_ = 0;
  std::uint64_t published_ = 0;

  Time last_cut_{};
  unsigned chunks_unpacked_ = 0;  // How many more chunks skip the attempt to compress.
  unsigned watches_ = 0;
  Time promised_until_ = Clock::now() + shared_.head.lease();
  std::optional<std::string> why_ending_;
  std::exception_ptr failure_;
  bool has_left_ = false;
  bool has_ended_ = false;
  sched::WaitList cutter_{sched::Scheduler::here()};
  sched::WaitList waiting_{sched::Scheduler::here()};
  runtime::Pipeline<Chunk> pipeline_{shared_.figures, stages()};
};

}  // namespace pippin::fs
