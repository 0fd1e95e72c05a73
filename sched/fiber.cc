#include <atomic>

#include <pippin/sched/fiber.h>

#include "base/fail.h"
#include "sched/scheduler.h"

namespace pippin {
namespace sched {
namespace {

[[noreturn]] void reject_stranger() {
  fail(Errc::kMisuse,
       "a fiber or a FiberGroup was used from another core than its own; reach that core with "
       "pippin::on_core");
}

/// The calling fiber's scheduler, which must be the family's.
Scheduler& home_of(const Family& family) {
  Scheduler& scheduler = Scheduler::here();
  if (family.home == nullptr || family.home == &scheduler) [[likely]]
    return scheduler;
  reject_stranger();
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

/// Marks the scopes that `Cancelled` would have left, so that none passes for complete.
void mark_cut_short(FiberState& fiber) {
  const CancelScope* end = fiber.scope;
  for (const CancelScope* each = end; each != nullptr && !each->shields; each = each->outer) {
    if (each->cancelled) end = each->outer;
  }
  for (CancelScope* each = fiber.scope; each != end; each = each->outer) each->cut_short = true;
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
  if (state_ != nullptr && home_ == core_identity) [[likely]]
    return state_->own_family;
  if (state_ == nullptr) {
    fail(Errc::kMisuse, "this handle holds no fiber; it was joined before, or moved from");
  }
  if (home_ <= fork_generation) reject_inherited("a Fiber");
  Scheduler::here();
  reject_stranger();
}

void Handle::join(void (*take)(void* place, void* into), void* into) {
  Scheduler& scheduler = home_of(family());
  const std::exception_ptr failure = join_family(scheduler, state_->own_family);
  if (take != nullptr && !state_->whole.cut_short) take(state_->body_place, into);
  scheduler.release_handle(*std::exchange(state_, nullptr));
  if (failure) std::rethrow_exception(failure);
  scheduler.check_may_park();
}

void Handle::cancel() { home_of(family()).cancel(*state_); }

Awaitable Handle::awaitable() const { return end_of(family()); }

void Handle::release() noexcept {
  Scheduler* const scheduler = Scheduler::of_thread();
  if (home_ != core_identity) [[unlikely]] {
    require(scheduler == nullptr || !is_on_roster(home_),
            "a fiber's handle was dropped on another core");
    return;  // The handle outlived its runtime, and so its fiber.
  }
  Family& family = state_->own_family;
  const bool unwinding = scheduler->exceptions_in_flight() > state_->exceptions_at_spawn;
  if (unwinding && &scheduler->current() != state_ && scheduler->is_parking_allowed()) {
    scheduler->cancel(family);
    scheduler->wait_for(family);
    if (family.failure) scheduler->report_dropped_failure(std::exchange(family.failure, nullptr));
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
  if (family_.home != scheduler && last_spawn_.is_inherited()) return;
  require(family_.home == scheduler, "a FiberGroup was destroyed on another core than its own");
  const bool unwinding = std::uncaught_exceptions() > exceptions_at_birth_;
  if (unwinding) scheduler->cancel(family_);
  const bool cancelled_them = scheduler->wait_for(family_);
  if (cancelled_them && !unwinding) sched::mark_cut_short(scheduler->current());
  if (!family_.failure) return;
  unwinding ? scheduler->report_dropped_failure(family_.failure)
            : scheduler->report_stray_failure(family_.failure);
}

void yield() { sched::Scheduler::here().yield(); }

void set_fiber_name(std::string_view name) { sched::Scheduler::here().current().set_name(name); }

std::string_view fiber_name() { return sched::Scheduler::here().current().name.data(); }

}  // namespace pippin
