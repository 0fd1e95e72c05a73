#include <pippin/sched/future.h>

#include "base/fail.h"

namespace pippin::sched {

void Outcome::settle(FunctionRef<void()> store) {
  made_.check("a Promise");
  const std::scoped_lock guard{mutex_};
  if (settled_) pippin::fail(Errc::kMisuse, "a Promise was given a second result");
  store();
  settled_ = true;
  waiters_.wake_all();
}

void Outcome::fail(std::exception_ptr failure) {
  if (!failure) pippin::fail(Errc::kInvalidArgument, "a Promise was given a null exception");
  settle([&] { failure_ = std::move(failure); });
}

void Outcome::abandon() noexcept {
  if (made_.is_inherited()) return;
  const std::scoped_lock guard{mutex_};
  if (std::exchange(settled_, true)) return;
  failure_ = std::make_exception_ptr(
      Error{Errc::kCancelled,
            "a Future will get no result: its Promise was destroyed, or its runtime has stopped"});
  waiters_.wake_all();
}

bool Outcome::wait(Time deadline) {
  static constexpr WaitKind kFuture{"a Future", Reach::kThreads};
  made_.check("a Future");
  std::unique_lock guard{mutex_};
  return settled_ || waiters_.wait(guard, kFuture, deadline) || settled_;
}

void Outcome::rethrow_failure() {
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

Awaitable Outcome::awaitable() {
  made_.check("a Future");
  return Awaitable::of<&Outcome::is_settled>(*this, waiters_, &mutex_);
}

void Outcome::reject_empty_handle() {
  pippin::fail(Errc::kMisuse,
               "this Future or Promise is empty: it was moved from, or get or get_future was "
               "called before");
}

}  // namespace pippin::sched
