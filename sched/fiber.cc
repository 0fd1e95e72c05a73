#include <atomic>

#include <pippin/sched/fiber.h>

#include "base/fail.h"
#include "sched/scheduler.h"

namespace pippin {
namespace sched {
namespace {

[[noreturn]] void reject_foreign_thread() {
  fail(Errc::kMisuse,
       "a fiber or a FiberGroup was used from another core than its own; reach that core with "
       "pippin::on_core");
}

/// Returns the calling fiber's scheduler. Throws if the fiber set belongs to another core.
Scheduler& home_of(const FiberSet& fiber_set) {
  Scheduler& scheduler = Scheduler::here();
  if (fiber_set.home == nullptr || fiber_set.home == &scheduler) [[likely]]
    return scheduler;
  reject_foreign_thread();
}

/// Parks until every fiber of the set has ended. Returns the set's failure, and clears it.
[[gnu::always_inline]] inline std::exception_ptr join_set(Scheduler& scheduler,
                                                          FiberSet& fiber_set) {
  if (fiber_set.joiner != nullptr) {
    fail(Errc::kMisuse, "two fibers tried to join the same fiber or FiberGroup; only one may");
  }
  if (scheduler.current().fiber_set == &fiber_set) {
    fail(Errc::kMisuse, "a fiber tried to join itself or its own FiberGroup, which cannot end");
  }
  // Even a cancelled caller must wait, since the fibers may be using its local variables.
  scheduler.check_parking_is_allowed();
  scheduler.wait_for(fiber_set);
  return std::exchange(fiber_set.failure, nullptr);
}

/// For a destructor, which cannot throw `Cancelled`: marks the scopes that the exception would have
/// unwound, so that their work is not reported as complete.
void mark_cut_short(FiberState& fiber) {
  const CancelScope* end = fiber.scope;
  for (const CancelScope* each = end; each != nullptr && !each->shields; each = each->outer) {
    if (each->cancelled) end = each->outer;
  }
  for (CancelScope* each = fiber.scope; each != end; each = each->outer) each->cut_short = true;
}

Awaitable end_of(const FiberSet& fiber_set) {
  home_of(fiber_set);
  return Awaitable::of<&FiberSet::has_ended>(fiber_set, fiber_set.watchers);
}

}  // namespace

FiberState* spawn(const Body& body, void* source, FiberSet* fiber_set,
                  const FiberOptions* options) {
  Scheduler& scheduler = fiber_set != nullptr ? home_of(*fiber_set) : Scheduler::here();
  InheritedAttributes inherited = scheduler.current().inherited;
  if (options == nullptr) return &scheduler.spawn(body, source, fiber_set, inherited);

  inherited.priority = options->priority.value_or(inherited.priority);
  FiberState& fiber = scheduler.spawn(body, source, fiber_set, inherited, options->stack_size);
  fiber.set_name(options->name);
  return &fiber;
}

FiberSet& Handle::fiber_set() const {
  if (state_ != nullptr && home_ == core_identity) [[likely]]
    return state_->own_set;
  if (state_ == nullptr) {
    fail(Errc::kMisuse, "this handle holds no fiber; it was joined before, or moved from");
  }
  if (home_ <= fork_count) reject_inherited("a Fiber");
  Scheduler::here();
  reject_foreign_thread();
}

void Handle::join(void (*take)(void* place, void* into), void* into) {
  Scheduler& scheduler = home_of(fiber_set());
  const std::exception_ptr failure = join_set(scheduler, state_->own_set);
  if (take != nullptr && !state_->whole.cut_short) take(state_->body_place, into);
  scheduler.release_handle(*std::exchange(state_, nullptr));
  if (failure) std::rethrow_exception(failure);
  scheduler.check_may_park();
}

void Handle::cancel() { home_of(fiber_set()).cancel(*state_); }

Awaitable Handle::awaitable() const { return end_of(fiber_set()); }

void Handle::release() noexcept {
  Scheduler* const scheduler = Scheduler::of_thread();
  if (home_ != core_identity) [[unlikely]] {
    require(scheduler == nullptr || !is_on_roster(home_),
            "a fiber's handle was dropped on another core");
    return;  // The handle outlived its runtime, and so its fiber.
  }
  FiberSet& fiber_set = state_->own_set;
  const bool unwinding = scheduler->exceptions_in_flight() > state_->exceptions_at_spawn;
  if (unwinding && &scheduler->current() != state_ && scheduler->is_parking_allowed()) {
    scheduler->cancel(fiber_set);
    scheduler->wait_for(fiber_set);
    if (fiber_set.failure)
      scheduler->report_dropped_failure(std::exchange(fiber_set.failure, nullptr));
  }
  scheduler->release_handle(*state_);
}

void require_core(const char* otherwise) noexcept { require(core_identity != 0, otherwise); }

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
  sched::Scheduler& scheduler = sched::home_of(fiber_set_);
  const std::exception_ptr failure = sched::join_set(scheduler, fiber_set_);
  if (failure) std::rethrow_exception(failure);
  scheduler.check_may_park();
}

void FiberGroup::cancel() { sched::home_of(fiber_set_).cancel(fiber_set_); }

Awaitable FiberGroup::awaitable() const { return sched::end_of(fiber_set_); }

FiberGroup::~FiberGroup() {
  sched::Scheduler* const scheduler = sched::Scheduler::of_thread();
  if (scheduler == nullptr || (fiber_set_.has_ended() && !fiber_set_.failure)) return;
  if (fiber_set_.home != scheduler && last_spawn_.is_inherited()) return;
  require(fiber_set_.home == scheduler, "a FiberGroup was destroyed on another core than its own");
  const bool unwinding = std::uncaught_exceptions() > exceptions_at_birth_;
  if (unwinding) scheduler->cancel(fiber_set_);
  const bool cancelled_them = scheduler->wait_for(fiber_set_);
  if (cancelled_them && !unwinding) sched::mark_cut_short(scheduler->current());
  if (!fiber_set_.failure) return;
  unwinding ? scheduler->report_dropped_failure(fiber_set_.failure)
            : scheduler->report_stray_failure(fiber_set_.failure);
}

void yield() { sched::Scheduler::here().yield(); }

void set_fiber_name(std::string_view name) { sched::Scheduler::here().current().set_name(name); }

std::string_view fiber_name() { return sched::Scheduler::here().current().name.data(); }

}  // namespace pippin
