#pragma once

#include <memory>
#include <unordered_map>

#include "kv/lock/lock_queue.h"
#include "runtime/metrics.h"

namespace pippin::kv {

/// The state that a caller shares with its agent. The agent is a fiber that waits for the lock,
/// renews the lease and releases the lock, so the caller can abandon the request at any time.
struct LockRequest {
  /// Tells the agent that the caller is done, or no longer waits.
  void drop() {
    dropped = true;
    if (agent != nullptr) sched::Scheduler::here().unpark(*agent);
  }

  bool is_valid() const {
    const Time now = Clock::now();
    return now < valid_until && now < *trusted_until && !connection->has_failed();
  }

  // Both are valid while `valid_until` is set.
  const rdma::Connection* connection = nullptr;
  const Time* trusted_until = nullptr;

  NameWord::Hash name_hash = 0;
  bool shared = false;
  bool queues = false;  ///< Whether the request waits if the lock is taken.
  bool dropped = false;

  std::uint64_t token = 0;  ///< The fencing token, or 0 until the lock is acquired.
  Time valid_until{};
  std::exception_ptr failure{};

  sched::Home home{};
  sched::FiberState* agent = nullptr;  ///< Null once the agent has ended.
  sched::WaitQueue news{};  ///< Woken when the lock is acquired, and when the agent ends.
};

/// One core's client of a table of locks, on one connection.
///
/// Safety depends only on the lock word. A holder counts its lease from just before it sent its
/// last change of the word. A waiter counts from just after it saw that word, and takes the lock
/// over with a CAS that proves the word unchanged. So the holder's lease ends before the takeover,
/// provided that the two clocks run at about the same rate. A writer that is handed the lock
/// inherits the rest of that lease.
class LockClient final : public runtime::Service {
 public:
  struct Counters {
    std::uint64_t hand_overs = 0;
    std::uint64_t takeovers = 0;
    std::uint64_t lost_leases = 0;
  };

  /// What makes the node's table the one that counts.
  struct Authority {
    std::uint64_t first_token = 0;
    const Time* trusted_until = &sched::kNever;  ///< No lease is valid beyond it.
  };

  /// Parks.
  LockClient(rdma::Connection& connection, const LockOptions& options, const Authority& authority);

  /// Returns a request that holds the lock, or null if the lock was not acquired. Without a
  /// `deadline`, it does not wait for the current holder.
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

  /// Whether this core has seen the lock's word stay at `word` for a whole lease, so that the lock
  /// may be taken over.
  bool is_abandoned(const LockEntry& entry, LockWord word);

  rdma::Connection& connection_;
  sched::Scheduler& scheduler_;
  Duration lease_;
  Authority authority_;
  LockDirectory directory_;
  LockQueues queues_;
  sched::FiberSet agents_;
  bool stopping_ = false;

  /// The last word seen in each lock, by the offset of its entry. An observation outlives the
  /// request that made it; otherwise callers with short deadlines would never take over from a dead
  /// holder.
  std::unordered_map<std::uint64_t, Observation> observations_;

  Counters counters_;
  Histogram waits_;
};

}  // namespace pippin::kv
