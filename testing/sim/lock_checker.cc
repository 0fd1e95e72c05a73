#include "testing/sim/lock_checker.h"

#include "base/fail.h"

namespace pippin::sim {

LockChecker::Handle LockChecker::on_asked(bool shared, bool queues) {
  return requests_.insert(requests_.end(), {shared, queues, Clock::now()});
}

void LockChecker::on_entered(Handle request, std::shared_ptr<kv::LockRequest> granted) {
  request->granted = std::move(granted);
  // The core stalled until the lease expired, and other clients may have taken the lock since.
  if (!request->granted->is_valid()) return;
  check_exclusion(request);
  check_fairness(request);

  const std::uint64_t token = request->granted->token;
  const std::uint64_t to_beat = request->shared ? newest_writers_token_ : newest_token_;
  if (token <= to_beat) fail(Errc::kCorrupt, "the token {} came after {}", token, to_beat);
  newest_token_ = std::max(newest_token_, token);
  if (!request->shared) newest_writers_token_ = token;
}

void LockChecker::check_exclusion(Handle request) const {
  if (!request->granted->is_valid()) return;
  for (const Request& other : requests_) {
    const bool conflicts = &other != &*request && !(other.shared && request->shared);
    if (!conflicts || !other.granted || !other.granted->is_valid()) continue;
    fail(Errc::kCorrupt, "no exclusion: at {} ns, the leases with tokens {} and {} are both valid",
         Clock::now().time_since_epoch().count(), other.granted->token, request->granted->token);
  }
}

void LockChecker::check_fairness(Handle request) {
  if (!head_start_) return;
  const Time place = request->asked;
  for (const Request& other : requests_) {
    if (other.granted || !other.queues || (other.shared && request->shared)) continue;
    orders_checked_ += place + *head_start_ < other.asked ? 1 : 0;
    if (other.asked + *head_start_ >= place) continue;
    fail(Errc::kCorrupt, "unfair: a client that asked at {} ns passed one that asked at {} ns",
         place.time_since_epoch().count(), other.asked.time_since_epoch().count());
  }
}

}  // namespace pippin::sim
