// The life of a fiber: how the scheduler starts it, ends it and pools it.

#include <new>

#include "base/fail.h"
#include "sched/scheduler.h"

namespace pippin::sched {
namespace {

void* place_for(const Body& body, FiberState& fiber) {
  const bool fits =
      body.size <= fiber.inline_body.size() && body.alignment <= alignof(std::max_align_t);
  return fits ? fiber.inline_body.data()
              : ::operator new(body.size, std::align_val_t{body.alignment});
}

void free_body(FiberState& fiber) {
  if (fiber.body_place == fiber.inline_body.data()) return;
  ::operator delete(fiber.body_place, std::align_val_t{fiber.body->alignment});
}

/// May park.
void destroy_result(FiberState& fiber) {
  if (fiber.body->destroy_result != nullptr) fiber.body->destroy_result(fiber.body_place);
}

/// Destroys the fiber-local values, newest first. Their destructors may park, and create new
/// values.
[[gnu::noinline]] void destroy_locals(FiberState& fiber) {
  const Shield shield;
  while (fiber.locals != nullptr) {
    const std::unique_ptr<Local> newest{fiber.locals};
    fiber.locals = newest->older.release();
  }
}

void enter_set(FiberState& fiber, FiberSet& fiber_set) {
  fiber.fiber_set = &fiber_set;
  fiber.previous_sibling = nullptr;
  fiber.next_sibling = std::exchange(fiber_set.first, &fiber);
  if (fiber.next_sibling != nullptr) fiber.next_sibling->previous_sibling = &fiber;
}

void leave_set(FiberState& fiber) {
  FiberState* const before = fiber.previous_sibling;
  (before != nullptr ? before->next_sibling : fiber.fiber_set->first) = fiber.next_sibling;
  if (fiber.next_sibling != nullptr) fiber.next_sibling->previous_sibling = before;
}

}  // namespace

FiberPool& Scheduler::pool_for(std::size_t stack_size) {
  if (stack_size == 0 || stack_size == options_.stack_size) [[likely]]
    return usual_pool_;
  check_stack_size(stack_size);
  const std::size_t rounded = std::bit_ceil(stack_size);  // So that there are few pools.
  return other_pools_.try_emplace(rounded, rounded, options_.guards).first->second;
}

FiberState& Scheduler::create_fiber(FiberPool& pool, Role role) {
  // Services are exempt, because stopping a core that is at the limit takes a few more fibers.
  if (fibers_.size() >= kMaxFibers && role == Role::kProgram) {
    fail(Errc::kUnavailable, "a core holds at most {} fibers; join some, or use more cores",
         kMaxFibers);
  }
  const std::size_t capacity = std::bit_ceil(fibers_.size() + 1);
  boosted_.reserve(capacity);
  ready_.reserve(capacity);
  background_.reserve(capacity);
  fibers_.reserve(capacity);
  pool.idle.reserve(std::bit_ceil(pool.size + 1));
  const Stack stack = pool.stacks.allocate();
  auto* const fiber = ::new (stack.top - sizeof(FiberState)) FiberState{pool, stack, fiber_main};
  ++pool.size;
  fiber->older = std::exchange(roster_entry_.newest_fiber, fiber);
  return *fibers_.emplace_back(fiber);
}

FiberState& Scheduler::spawn(const Body& body, void* source, FiberSet* fiber_set,
                             InheritedAttributes inherited, std::size_t stack_size) {
  FiberPool& pool = pool_for(stack_size);
  FiberState& fiber = pool.idle.empty() ? create_fiber(pool, inherited.role) : *pool.idle.back();
  if (!pool.idle.empty()) pool.idle.pop_back();
  fiber.body = &body;
  fiber.body_place = fiber.inline_body.data();
  try {
    fiber.body_place = place_for(body, fiber);
    body.construct(fiber.body_place, source);
  } catch (...) {
    free_body(fiber);
    pool.idle.push_back(&fiber);
    throw;
  }

  const bool is_late = inherited.role == Role::kProgram && program_cancelled_;
  // Do not count fibers that a service's poll spawns, or shutdown might never end: the poll may go
  // on spawning until the service is stopped. The service waits for those fibers itself.
  latecomers_ += is_late && is_parking_allowed() ? 1 : 0;
  fiber.whole.cut_short = false;
  fiber.whole.cancelled = is_late || (fiber_set != nullptr && fiber_set->cancelled);
  fiber.objections &= FiberState::kHasCanary;
  if (fiber.whole.cancelled) fiber.objections |= FiberState::kCancelled;
  if (inherited.priority == Priority::kBackground) fiber.objections |= FiberState::kInBackground;

  fiber.alive = true;
  fiber.inherited = inherited;
  fiber.number = ++counters_.spawned;
  fiber.name.front() = '\0';
  fiber.has_handle = fiber_set == nullptr;
  if (fiber.has_handle) fiber.exceptions_at_spawn = exceptions_in_flight();
  enter_set(fiber, fiber.has_handle ? fiber.own_set : *fiber_set);
  fiber.fiber_set->home = this;
  ++counters_.alive;
  if (inherited.role == Role::kProgram) ++program_fibers_;
  make_ready(fiber);
  return fiber;
}

[[gnu::always_inline]] inline void Scheduler::run_body(FiberState& fiber) noexcept {
  try {
    fiber.body->run_and_destroy(fiber.body_place);
  } catch (const Cancelled&) {
    // Cancellation is not a failure.
  } catch (...) {
    note_failure(fiber, std::current_exception());
  }
}

void Scheduler::note_failure(FiberState& fiber, std::exception_ptr failure) noexcept {
  FiberSet& fiber_set = *fiber.fiber_set;
  if (!fiber_set.keeps_failure) {
    require(options_.on_service_failure != nullptr, "an exception escaped a service's fiber");
    return options_.on_service_failure(fiber, std::move(failure));
  }
  if (!fiber_set.failure) fiber_set.failure = std::move(failure);
  if (fiber_set.failure_cancels && !fiber_set.cancelled) cancel(fiber_set);
}

// A pooled fiber keeps its context and runs one body after another, so spawning sets up no stack.
void Scheduler::fiber_main(Context::Transfer transfer) noexcept {
  Scheduler& scheduler = *active_;
  FiberState& fiber = *scheduler.current_;
  fiber.context.enter(transfer);
  for (;;) {
    scheduler.run_body(fiber);
    scheduler.finish(fiber);
    const FloatModes& usual = scheduler.thread_.usual_modes;
    // Otherwise the fiber's next body would inherit the changed modes.
    if (!usual.are_in_force()) usual.apply();
    scheduler.switch_away();
  }
}

void Scheduler::finish(FiberState& fiber) noexcept {
  if (fiber.locals != nullptr) destroy_locals(fiber);
  if (!fiber.has_handle) {
    destroy_result(fiber);
    if (fiber.locals != nullptr) destroy_locals(fiber);
  }
  leave_set(fiber);
  if (const FiberSet& fiber_set = *fiber.fiber_set; fiber_set.has_ended()) {
    fiber_set.watchers.wake_all();
    if (fiber_set.joiner != nullptr) unpark(*fiber_set.joiner);
  }
  fiber.alive = false;
  --counters_.alive;
  const bool was_last = fiber.inherited.role == Role::kProgram && --program_fibers_ == 0;
  if (was_last && program_waiter_ != nullptr) unpark(*program_waiter_);
  if (!fiber.has_handle) recycle(fiber);
}

void Scheduler::release_handle(FiberState& fiber) noexcept {
  fiber.has_handle = false;
  if (fiber.alive) return;
  destroy_result(fiber);
  recycle(fiber);
}

void Scheduler::recycle(FiberState& fiber) noexcept {
  if (fiber.own_set.failure) [[unlikely]] {
    report_stray_failure(std::exchange(fiber.own_set.failure, nullptr));
  }
  free_body(fiber);
  fiber.pool->idle.push_back(&fiber);
}

void Scheduler::report_stray_failure(std::exception_ptr failure) const noexcept {
  require(options_.on_stray_failure != nullptr, "an exception escaped a fiber that nobody joins");
  options_.on_stray_failure(std::move(failure));
}

}  // namespace pippin::sched
