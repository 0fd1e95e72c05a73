#pragma once

#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <type_traits>
#include <utility>

#include <pippin/function_ref.h>
#include <pippin/sched/body.h>
#include <pippin/sched/cancel.h>
#include <pippin/sched/wait_any.h>

namespace pippin {
namespace sched {

/// The state that a promise and its future share, except for the value.
class Outcome {
 public:
  Outcome() { made_.set(); }

  /// Calls `store` and wakes the waiters. Throws `Errc::kMisuse` the second time.
  void settle(FunctionRef<void()> store);
  void fail(std::exception_ptr failure);

  /// Fails the outcome with `Errc::kCancelled`, unless it has a result already.
  void abandon() noexcept;

  bool wait(Time deadline);
  void rethrow_failure();
  Awaitable awaitable();

  [[noreturn]] static void reject_empty_handle();

 private:
  bool is_settled() const { return settled_; }

  ForkMark made_;
  std::mutex mutex_;
  bool settled_ = false;
  std::exception_ptr failure_;
  WaitQueue waiters_;
};

template <class T>
struct OutcomeOf : Outcome {
  std::optional<std::conditional_t<std::is_void_v<T>, bool, T>> value;
};

}  // namespace sched

/// A result that another fiber or thread will give. A fiber that waits parks; a thread blocks. A
/// future is empty if it is default-constructed or moved from, and after `get`. Using an empty
/// future throws `Errc::kMisuse`.
template <class T = void>
class Future {
 public:
  Future() = default;
  Future(Future&&) noexcept = default;
  Future& operator=(Future&&) noexcept = default;

  /// Waits, then returns the value or throws the failure. May succeed once.
  T get() {
    wait();
    const auto outcome = std::move(outcome_);
    outcome->rethrow_failure();
    if constexpr (!std::is_void_v<T>) return std::move(*outcome->value);
  }

  void wait() const { outcome().wait(Time::max()); }
  [[nodiscard]] bool wait_until(Deadline deadline) const { return outcome().wait(deadline.time()); }
  [[nodiscard]] bool wait_for(Deadline timeout) const { return wait_until(timeout); }

  Awaitable awaitable() const { return outcome().awaitable(); }

 private:
  template <class>
  friend class Promise;

  explicit Future(std::shared_ptr<sched::OutcomeOf<T>> outcome) : outcome_{std::move(outcome)} {}

  sched::Outcome& outcome() const {
    if (!outcome_) sched::Outcome::reject_empty_handle();
    return *outcome_;
  }

  std::shared_ptr<sched::OutcomeOf<T>> outcome_;
};

/// The producer's end of a `Future`. If the promise is destroyed without a result, the future fails
/// with `Errc::kCancelled`.
template <class T = void>
class Promise {
 public:
  Promise() = default;
  Promise(Promise&&) noexcept = default;
  Promise& operator=(Promise other) noexcept {
    std::swap(outcome_, other.outcome_);
    std::swap(future_, other.future_);
    return *this;
  }
  ~Promise() {
    if (outcome_) outcome_->abandon();
  }

  /// May be called once.
  Future<T> get_future() {
    future_.outcome();
    return std::move(future_);
  }

  /// Any fiber or thread may set the result, by this or `set_exception`. Setting a second result
  /// throws `Errc::kMisuse`.
  template <class... Args>
  void set_value(Args&&... args) {
    const auto outcome = share_outcome();
    outcome->settle([&] { outcome->value.emplace(std::forward<Args>(args)...); });
  }

  void set_exception(std::exception_ptr failure) { share_outcome()->fail(std::move(failure)); }

 private:
  /// Returns a new reference to the outcome, since a waiter that is woken may destroy the promise
  /// at once.
  std::shared_ptr<sched::OutcomeOf<T>> share_outcome() const {
    if (!outcome_) sched::Outcome::reject_empty_handle();
    return outcome_;
  }

  std::shared_ptr<sched::OutcomeOf<T>> outcome_ = std::make_shared<sched::OutcomeOf<T>>();
  Future<T> future_{outcome_};
};

namespace sched {

/// A call that is on its way to another thread.
struct Task {
  virtual ~Task() = default;
  virtual void run() = 0;
};

template <class Fn>
class TaskOf final : public Task {
 public:
  explicit TaskOf(Fn fn) : fn_{std::move(fn)} {}

  Future<ResultOf<Fn>> get_future() { return promise_.get_future(); }

  void run() override {
    std::exception_ptr failure;
    try {
      if constexpr (std::is_void_v<ResultOf<Fn>>) {
        fn_();
        promise_.set_value();
      } else {
        promise_.set_value(fn_());
      }
    } catch (const Cancelled&) {
      throw;  // The promise's destructor reports the cancellation.
    } catch (...) {
      failure = std::current_exception();
    }
    if (failure) promise_.set_exception(std::move(failure));
  }

 private:
  Promise<ResultOf<Fn>> promise_;
  Fn fn_;
};

/// Hands `fn` to `deliver` as a task, and returns the future of its result.
template <class Fn>
Future<ResultOf<Fn>> hand_over(Fn fn, FunctionRef<void(std::unique_ptr<Task>)> deliver) {
  auto task = std::make_unique<TaskOf<Fn>>(std::move(fn));
  Future<ResultOf<Fn>> future = task->get_future();
  deliver(std::move(task));
  return future;
}

}  // namespace sched
}  // namespace pippin
