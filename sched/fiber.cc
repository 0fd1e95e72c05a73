#include <pippin/sched/fiber.h>

#include "base/fail.h"
#include "sched/scheduler.h"

namespace pippin {
namespace sched {
namespace {

void check_home(const Scheduler& scheduler, const Family& family) {
  if (family.home == nullptr || family.home == &scheduler) [[likely]]
    return;
  fail(Errc::kMisuse,
       "a fiber or a FiberGroup was used from another core than its own; reach that core with "
       "pippin::on_core");
}

/// Parks until the family has ended, and takes its failure.
[[gnu::always_inline]] inline std::exception_ptr join(Scheduler& scheduler, Family& family) {
  check_home(scheduler, family);
  if (family.joiner != nullptr) {
    fail(Errc::kMisuse, "two fibers tried to join the same fiber or FiberGroup; only one may");
  }
  if (scheduler.current().family == &family) {
    fail(Errc::kMisuse, "a fiber tried to join itself or its own FiberGroup, which cannot end");
  }
  // A caller that is cancelled waits too, since the fibers may be using its variables.
  scheduler.check_parking_is_allowed();
  scheduler.wait_for(family);
  return std::exchange(family.failure, nullptr);
}

}  // namespace

FiberState* spawn(const Body& body, void* source, Family* family) {
  Scheduler& scheduler = Scheduler::here();
  if (family != nullptr) check_home(scheduler, *family);
  return &scheduler.spawn(body, source, family, scheduler.current().role);
}

}  // namespace sched

using sched::Scheduler;

void Fiber::join() {
  if (state_ == nullptr) {
    fail(Errc::kMisuse, "this handle holds no fiber; it was joined before, or moved from");
  }
  Scheduler& scheduler = Scheduler::here();
  const std::exception_ptr failure = sched::join(scheduler, state_->own_family);
  scheduler.release_handle(*std::exchange(state_, nullptr));
  if (failure) std::rethrow_exception(failure);
  scheduler.check_may_park();
}

void Fiber::detach() noexcept {
  Scheduler* const scheduler = Scheduler::of_thread();
  if (scheduler == nullptr) return;  // The handle outlived its runtime, and so its fiber.
  require(state_->own_family.home == scheduler, "a fiber's handle was dropped on another core");
  scheduler->release_handle(*state_);
}

void FiberGroup::join() {
  Scheduler& scheduler = Scheduler::here();
  const std::exception_ptr failure = sched::join(scheduler, family_);
  if (failure) std::rethrow_exception(failure);
  scheduler.check_may_park();
}

FiberGroup::~FiberGroup() {
  Scheduler* const scheduler = Scheduler::of_thread();
  if (scheduler == nullptr || (family_.first == nullptr && !family_.failure)) return;
  require(family_.home == scheduler, "a FiberGroup was destroyed on another core than its own");
  const bool unwinding = std::uncaught_exceptions() != 0;
  if (unwinding) scheduler->cancel(family_);
  scheduler->wait_for(family_);
  if (family_.failure && !unwinding) scheduler->report_stray_failure(family_.failure);
}

void yield() { Scheduler::here().yield(); }

void set_fiber_name(std::string_view name) {
  auto& kept = Scheduler::here().current().name;
  kept.at(name.copy(kept.data(), kept.size() - 1)) = '\0';
}

}  // namespace pippin
