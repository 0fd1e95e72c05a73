#include <atomic>

#include <pippin/sched/fiber.h>

#include "base/fail.h"
#include "sched/scheduler.h"

namespace pippin {
namespace sched {
namespace {

/// The calling fiber's scheduler, which must be the family's.
Scheduler& home_of(const Family& family) {
  Scheduler& scheduler = Scheduler::here();
  if (family.home == nullptr || family.home == &scheduler) [[likely]]
    return scheduler;
  fail(Errc::kMisuse,
       "a fiber or a FiberGroup was used from another core than its own; reach that core with "
       "pippin::on_core");
}

/// Parks until the family has ended, and takes its failure.
[[gnu::always_inline]] inline std::exception_ptr join_family(Scheduler& scheduler, Family& family) {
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

Awaitable end_of(const Family& family) {
  home_of(family);
  return Awaitable::of<&Family::has_ended>(family, family.watchers);
}

}  // namespace

FiberState* spawn(const Body& body, void* source, Family* family, const FiberOptions* options) {
  Scheduler& scheduler = family != nullptr ? home_of(*family) : Scheduler::here();
  Lineage lineage = scheduler.current().lineage;
  if (options == nullptr) return &scheduler.spawn(body, source, family, lineage);

  lineage.priority = options->priority.value_or(lineage.priority);
  FiberState& fiber = scheduler.spawn(body, source, family, lineage, options->stack_size);
  fiber.set_name(options->name);
  return &fiber;
}

Family& Handle::family() const {
  if (state_ != nullptr) [[likely]] {
    Scheduler::here();  // Outside a runtime, the fiber's state is gone.
    return state_->own_family;
  }
  fail(Errc::kMisuse, "this handle holds no fiber; it was joined before, or moved from");
}

void Handle::join(void (*take)(void* place, void* into), void* into) {
  Scheduler& scheduler = home_of(family());
  const std::exception_ptr failure = join_family(scheduler, state_->own_family);
  if (take != nullptr) take(state_->body_place, into);
  scheduler.release_handle(*std::exchange(state_, nullptr));
  if (failure) std::rethrow_exception(failure);
  scheduler.check_may_park();
}

void Handle::cancel() { home_of(family()).cancel(*state_); }

Awaitable Handle::awaitable() const { return end_of(family()); }

void Handle::release() noexcept {
  Scheduler* const scheduler = Scheduler::of_thread();
  if (scheduler == nullptr) return;  // The handle outlived its runtime, and so its fiber.
  Family& family = state_->own_family;
  require(family.home == scheduler, "a fiber's handle was dropped on another core");
  const bool unwinding = scheduler->exceptions_in_flight() > state_->exceptions_at_spawn;
  if (unwinding && &scheduler->current() != state_ && scheduler->is_parking_allowed()) {
    scheduler->cancel(family);
    scheduler->wait_for(family);
    family.failure = nullptr;
  }
  scheduler->release_handle(*state_);
}

void report_missing_result() {
  fail(Errc::kCancelled, "the fiber was cancelled before it had a result");
}

std::uint64_t new_local_key() noexcept {
  static std::atomic<std::uint64_t> last = 0;
  return ++last;
}

Local& find_local(std::uint64_t key, std::unique_ptr<Local> (*make)()) {
  Scheduler& scheduler = Scheduler::here();
  FiberState& fiber = scheduler.current();
  for (Local* local = fiber.locals; local != nullptr; local = local->older.get()) {
    if (local->key == key) return *local;
  }
  if (!fiber.alive) fail(Errc::kMisuse, "a FiberLocal was used by a Service, outside any fiber");
  std::unique_ptr<Local> local = make();
  local->key = key;
  local->older.reset(fiber.locals);
  return *(fiber.locals = local.release());
}

}  // namespace sched

void FiberGroup::join() {
  sched::Scheduler& scheduler = sched::home_of(family_);
  const std::exception_ptr failure = sched::join_family(scheduler, family_);
  if (failure) std::rethrow_exception(failure);
  scheduler.check_may_park();
}

void FiberGroup::cancel() { sched::home_of(family_).cancel(family_); }

Awaitable FiberGroup::awaitable() const { return sched::end_of(family_); }

FiberGroup::~FiberGroup() {
  sched::Scheduler* const scheduler = sched::Scheduler::of_thread();
  if (scheduler == nullptr || (family_.has_ended() && !family_.failure)) return;
  require(family_.home == scheduler, "a FiberGroup was destroyed on another core than its own");
  const bool unwinding = scheduler->exceptions_in_flight() != 0;
  if (unwinding) scheduler->cancel(family_);
  scheduler->wait_for(family_);
  if (family_.failure && !unwinding) scheduler->report_stray_failure(family_.failure);
}

void yield() { sched::Scheduler::here().yield(); }

void set_fiber_name(std::string_view name) { sched::Scheduler::here().current().set_name(name); }

std::string_view fiber_name() { return sched::Scheduler::here().current().name.data(); }

}  // namespace pippin
