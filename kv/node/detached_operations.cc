#include "kv/node/detached_operations.h"

#include "base/fail.h"
#include "kv/node/backend.h"

namespace pippin::kv {

bool DetachedOperations::run(const Write& call, std::string* found) {
  Detached& detached = take_idle();
  detached.operation = call.operation;
  detached.key = call.key.text;
  detached.value = call.value;
  detached.edit = call.edit;
  detached.expiry = call.expiry;
  detached.version = call.version;
  return run_to_completion(detached, call.operation != Operation::kGet, found);
}

void DetachedOperations::run(std::function<void()> work, bool commits) {
  Detached& detached = take_idle();
  detached.work = std::move(work);
  run_to_completion(detached, commits, nullptr);
}

void DetachedOperations::drop(std::shared_ptr<void> owned) noexcept {
  try {
    scheduler_.spawn(runners_, {sched::Role::kService},
                     [owned = std::move(owned)]() mutable { owned.reset(); });
  } catch (const std::exception&) {
    // No fiber could be spawned, so the reference has been dropped on this fiber.
  }
}

bool DetachedOperations::run_to_completion(Detached& detached, bool commits, std::string* found) {
  try {
    const Priority priority = scheduler_.current().inherited.priority;
    scheduler_.spawn(runners_, {sched::Role::kService, priority},
                     [this, &detached] { carry_out(detached); });
  } catch (...) {
    recycle(detached);
    throw;
  }
  detached.caller = &scheduler_.current();
  detached.begun = detached.done = false;

  static constexpr sched::WaitKind kStore{"a store", sched::Reach::kWorld};
  if (!scheduler_.await({&kStore}, detached.done)) {
    detached.caller = nullptr;
    ++given_up_;
    if (!detached.begun || !commits || scheduler_.is_stopping()) throw Cancelled{};
    fail(Errc::kOutcomeUnknown, "{} ran out of time half way, and may still take effect",
         detached.work ? "a transaction or pipeline" : "a write to the key " + quote(detached.key));
  }
  const bool answer = detached.answer;
  const std::exception_ptr failure = std::exchange(detached.failure, nullptr);
  if (found != nullptr && answer && !failure) found->swap(detached.value);
  recycle(detached);
  if (failure) std::rethrow_exception(failure);
  return answer;
}

void DetachedOperations::carry_out(Detached& detached) {
  const auto edit = [&](std::optional<std::string_view> old, std::string& next) {
    return detached.caller != nullptr && (*detached.edit)(old, next);
  };
  detached.begun = detached.caller != nullptr;
  try {
    if (detached.begun && detached.work) {
      detached.work();
    } else if (detached.begun && detached.operation == Operation::kGet) {
      detached.answer = backend_.get(detached.key, detached.value);
    } else if (detached.begun) {
      const Store::Edit guarded{edit};
      Write write{backend_.key_of(detached.key),
                  detached.operation,
                  detached.value,
                  &guarded,
                  detached.expiry,
                  detached.version};
      detached.answer = backend_.perform(write);
    }
  } catch (...) {
    detached.failure = std::current_exception();
  }
  detached.done = true;
  if (detached.caller != nullptr) return scheduler_.unpark_boosted(*detached.caller);
  --given_up_;
  throttled_.dismiss_all();
  detached.failure = nullptr;
  recycle(detached);
}

DetachedOperations::Detached& DetachedOperations::take_idle() {
  // Limit the abandoned operations. While the memory node stalls, callers that keep timing out
  // would otherwise pile up fibers without bound.
  constexpr std::size_t kMostGivenUp = 16'384;
  while (given_up_ >= kMostGivenUp) throttled_.wait_cancellably();
  if (idle_.empty()) return all_.emplace_back();
  Detached& detached = *idle_.back();
  idle_.pop_back();
  return detached;
}

void DetachedOperations::recycle(Detached& detached) {
  constexpr std::size_t kLargestKept = 16 * kKiB;
  if (detached.value.capacity() > kLargestKept) std::string{}.swap(detached.value);
  // Take the work out before the entry is reused, because destroying it may park.
  const std::function<void()> done = std::exchange(detached.work, nullptr);
  idle_.push_back(&detached);
}

}  // namespace pippin::kv
