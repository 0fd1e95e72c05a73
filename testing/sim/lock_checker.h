#pragma once

#include <list>
#include <memory>
#include <optional>

#include "kv/lock/lock_client.h"

namespace pippin::sim {

/// Is told what every simulated client does with one lock, and throws at the first foul.
class LockChecker {
 public:
  struct Request {
    bool shared;
    bool queues;
    Time asked;
    std::shared_ptr<kv::LockRequest> granted{};  ///< Once it has entered.
  };
  using Handle = std::list<Request>::iterator;

  /// With a `head_start`, nobody may pass a waiter that asked more than that much earlier.
  explicit LockChecker(std::optional<Duration> head_start) : head_start_{head_start} {}

  Handle on_asked(bool shared, bool queues);
  void on_entered(Handle request, std::shared_ptr<kv::LockRequest> granted);

  /// Call at any time while the request holds the lock.
  void check_exclusion(Handle request) const;

  void on_gone(Handle request) { requests_.erase(request); }

  /// How often an entry was compared with a waiter that it could have passed, or been passed by.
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
