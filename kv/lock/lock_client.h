#pragma once

#include <memory>
#include <unordered_map>

#include "kv/lock/lock_queue.h"
#include "runtime/metrics.h"

namespace pippin::kv {

/// What a caller and its agent share. The agent is a fiber that waits for the lock, renews the
/// lease and frees the lock, so the caller may stop caring at any time.
struct LockRequest {
  /// Tells the agent that the caller is done, or no longer waits.
  void drop() {
    dropped = true;
    if (agent != nullptr) sched::Scheduler::here().unpark(*agent);
  }

  bool is_valid() const { return Clock::now() < valid_until && !connection->has_failed(); }

  const rdma::Connection* connection = nullptr;  ///< Exists while `valid_until` is set.
  std::uint64_t name_hash = 0;
  bool shared = false;
  bool queues = false;  ///< Whether it waits for a lock that is taken.
  bool dropped = false;

  std::uint64_t token = 0;  ///< 0 unless it has entered.
  Time valid_until{};
  std::exception_ptr failure{};

  sched::Home home{};
  sched::FiberState* agent = nullptr;  ///< Null once that has ended.
  sched::WaitQueue news{};             ///< Woken by the answer, and by the agent's end.
};

/// One core's share of a table of locks.
///
/// Safety rests on the lock word alone. A holder counts its lease from before it sent its last
/// change of the word. A rival counts from after it saw that word, and takes over by a CAS that
/// proves it unchanged. So the lease has ended first, if their clocks run at about the same rate.
class LockClient final : public runtime::Service {
 public:
  struct Counters {
    std::uint64_t takeovers = 0;
    std::uint64_t lost_leases = 0;
  };

  /// Parks.
  LockClient(rdma::Connection& connection, const LockOptions& options);

  /// Returns a claim that has entered, or null. Without a `deadline`, waits for no holder.
  std::shared_ptr<LockRequest> acquire(std::string_view name, bool shared,
                                       std::optional<Time> deadline);

  const Counters& counters() const { return counters_; }

  void stop() noexcept override;
  void report(runtime::Metrics& metrics) const override;

 private:
  class Agent;

  struct Observation {
    LockWord word;
    Time since;
  };

  void serve(LockRequest& request);

  /// Whether this core has seen the lock stand at `word` for a whole lease.
  bool is_deserted(const LockEntry& entry, LockWord word);

  rdma::Connection& connection_;
  sched::Scheduler& scheduler_;
  Duration lease_;
  LockDirectory directory_;
  LockQueues queues_;
  sched::FiberSet agents_;
  bool stopping_ = false;

  /// By entry. They outlive their claims, or callers with short deadlines would never take over.
  std::unordered_map<std::uint64_t, Observation> sightings_;

  Counters counters_;
  Histogram waits_;
};

}  // namespace pippin::kv
