#pragma once

#include <list>
#include <memory>
#include <optional>

#include "kv/lock/lock_client.h"

namespace pippin::sim {

/// Observes what every simulated client does with one lock, and throws at the first violation of
/// mutual exclusion, fairness or token order.
class LockChecker {
 public:
  struct Request {
    bool shared;
    bool queues;
    Time asked;
    std::shared_ptr<kv::LockRequest> granted{};  ///< Set once the lock is granted.
  };
  using Handle = std::list<Request>::iterator;

  /// With `head_start`, fairness is checked: no request may overtake a waiter that asked more than
  /// `head_start` before it.
  explicit LockChecker(std::optional<Duration> head_start) : head_start_{head_start} {}

  Handle on_asked(bool shared, bool queues);
  void on_entered(Handle request, std::shared_ptr<kv::LockRequest> granted);

  /// Call at any time while the request holds the lock.
  void check_exclusion(Handle request) const;

  void on_gone(Handle request) { requests_.erase(request); }

  /// How many times the fairness check found a granted request correctly ahead of a conflicting
  /// waiter that asked more than `head_start` later.
  std::uint64_t orders_checked() const { return orders_checked_; }

 private:
  void check_fairness(Handle request);

  std::optional<Duration> head_start_;
  std::list<Request> requests_;
  std::uint64_t newest_token_ = 0;
  std::uint64_t newest_writers_token_ = 0;
  std::uint64_t orders_checked_ = 0;
};

}  // namespace pippin::sim
