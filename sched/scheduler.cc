#include "sched/scheduler.h"

#include <algorithm>

#include "base/fail.h"
#include "sched/overflow.h"

namespace pippin::sched {
namespace {

constexpr std::string_view kParkedWhereForbidden =
    "the function given to modify, or a Service's poll, tried to park; it must not sleep, yield, "
    "wait or use a store";

/// Recomputes the fiber's `kCancelled` bit. It is set if an enclosing scope is cancelled, and no
/// shield lies in between.
void review_cancellation(FiberState& fiber) {
  const CancelScope* scope = fiber.scope;
  while (!scope->cancelled && !scope->shields && scope->outer != nullptr) scope = scope->outer;
  fiber.objections &= static_cast<std::uint8_t>(~FiberState::kCancelled);
  if (scope->cancelled) fiber.objections |= FiberState::kCancelled;
}

/// A fiber that has waited in a long run queue has been evicted from the cache. This covers the
/// frames of an operation on a store.
void prefetch_stack(const FiberState& fiber) {
  constexpr std::size_t kLines = 24;
  const auto* const top = reinterpret_cast<const std::byte*>(&fiber);
  for (std::size_t line = 0; line < kLines; ++line) prefetch(top - line * kCacheLine);
}

}  // namespace

Scheduler::Activation::Activation(Scheduler& scheduler) : outer_{active_} {
  activate(&scheduler);
  [[gnu::tls_model("initial-exec")]] static thread_local ThreadVariables thread;
  if (thread.exceptions == nullptr) [[unlikely]] {
    watch_for_overflows();
    thread = ThreadVariables::of_this_thread();
  }
  scheduler.thread_ = thread;
}

Scheduler::Scheduler(const TimeSource& time, Options options)
    : time_{time},
      options_{std::move(options)},
      usual_pool_{options_.stack_size, options_.guards},
      roster_entry_{options_.core, current_} {}

Scheduler::~Scheduler() {
  for (FiberState* const fiber : fibers_) {
    if (!fiber->alive) fiber->~FiberState();
  }
}

void Scheduler::leave_in_child() noexcept {
  if (active_ != nullptr) active_->current_->objections |= FiberState::kInForkedChild;
  activate(nullptr);
}

void Scheduler::reject_outsider() {
  if (fork_count != 0) {
    fail(
        Errc::kMisuse,
        "this call needs a fiber, and the child of a fork has none of its parent's; make it inside "
        "a new pippin::run");
  }
  fail(Errc::kMisuse,
       "this call needs a fiber; make it inside pippin::run, and not on a thread such as "
       "run_blocking's");
}

bool Scheduler::run_turn(Time now) {
  if (from_afar_.has_mail()) from_afar_.drain([this](FiberState* fiber) { unpark(*fiber); });
  fire_timers(now);
  if (!background_.empty() && (!has_urgent_fibers() || now >= next_background_turn_)) [[unlikely]] {
    run_in_background(now);
    return true;
  }
  if (!has_urgent_fibers()) return false;
  if (now >= next_promotion_) [[unlikely]]
    keep_queue_moving(now);
  // If turns are very short, the loop's polling costs more than the fibers' work. So allow more
  // switches per turn while the fibers do almost nothing between switches.
  constexpr Duration kShortTurn = std::chrono::microseconds{4};
  const bool was_short = now - std::exchange(last_turn_, now) < kShortTurn && boosted_.empty();
  fewest_switches_ = was_short ? std::min(2 * fewest_switches_, kMostSwitchesPerTurn)
                               : std::max(fewest_switches_ / 2, kFewestSwitchesPerTurn);
  switches_left_ = static_cast<std::ptrdiff_t>(
      std::clamp(ready_.size() + boosted_.size(), fewest_switches_, kMostSwitchesPerTurn));
  if (shuffler_ != nullptr) [[unlikely]] {
    ready_.swap_to_front(shuffler_->below(ready_.size()));
    switches_left_ = 1;
  }
  switch_away();
  return true;
}

void Scheduler::fire_timers(Time now) {
  while (const Timer* const timer = timers_.pop_due(now)) {
    FiberState& fiber = *timer->fiber;
    if (timer->scope != nullptr) {
      cancel(fiber, *timer->scope);
    } else if (fiber.cancellable) {
      unpark(fiber);
    } else {
      // The fiber is in the middle of an operation, and others may be waiting for it.
      unpark_boosted(fiber);
    }
  }
}

/// Boosts the head of the run queue once per millisecond, so that a steady stream of boosted fibers
/// cannot starve the queue.
void Scheduler::keep_queue_moving(Time now) {
  next_promotion_ = now + std::chrono::milliseconds{1};
  if (!boosted_.empty() && !ready_.empty()) boosted_.push(&take_from_queue());
}

/// Runs a turn of a single background fiber, so that normal work which arrives meanwhile waits for
/// one background fiber at most.
void Scheduler::run_in_background(Time now) {
  constexpr int kUrgentShare = 9;
  FiberState& fiber = *background_.pop();
  // Makes the fiber yield after one operation on a store (see `yield_if_due`).
  fiber.wake_up_boosts = kFairWakeUpBoosts - 1;
  boosted_.push(&fiber);
  boosted_.swap_to_front(boosted_.size() - 1);
  switches_left_ = 1;
  switch_away();
  const Time end = this->now();
  next_background_turn_ = end + kUrgentShare * std::max(end - now, Duration{1'000});
}

void Scheduler::unpark_from_afar(FiberState& fiber) {
  from_afar_.post(&fiber);
  options_.wake();
}

[[gnu::noinline]] void Scheduler::switch_away_with_care() {
  FiberState& from = *current_;
  require((from.objections & FiberState::kInForkedChild) == 0,
          "the child of a fork returned from the fiber that forked it, or waited there for the "
          "parent's runtime; end the child with _exit or exec");
  require((from.objections & FiberState::kMustNotPark) == 0, kParkedWhereForbidden);
  if ((from.objections & FiberState::kHasCanary) != 0 &&
      (from.stack.is_overflow(__builtin_frame_address(0)) || from.stack.canary_is_dead())) {
    die_of_overflow(from);
  }
  // Every fiber expects to be resumed with no exception in flight and the usual floating-point
  // modes. So reset both before the switch, and restore this fiber's own afterward.
  const ThreadVariables::Exceptions exceptions = std::exchange(*thread_.exceptions, {});
  if (thread_.usual_modes.are_in_force()) {
    switch_between(from, pick_next());
  } else {
    const FloatModes modes = FloatModes::current();
    thread_.usual_modes.apply();
    switch_between(from, pick_next());
    modes.apply();
  }
  *thread_.exceptions = exceptions;
}

[[gnu::noinline]] void Scheduler::yield_with_care() {
  check_may_park();
  make_ready(*current_);
  switch_away_with_care();
}

void Scheduler::give_way() {
  current_->wake_up_boosts = 0;
  if (current_->inherited.priority == Priority::kBackground) return yield();
  if (ready_.empty()) return;
  if (boosted_.empty()) {
    prefetch_stack(*ready_.peek(ready_.size() > 1 ? 1 : 0));
  } else {
    admit_from_queue();
  }
  yield();
}

/// Moves a fiber from the run queue behind the boosted fibers, which gives its stack time to load.
void Scheduler::admit_from_queue() {
  FiberState& fiber = take_from_queue();
  prefetch_stack(fiber);
  boosted_.push(&fiber);
}

/// The slow path of `overlap`. Returns true if the fiber may run on, and otherwise makes it ready.
bool Scheduler::issue_prefetches() {
  prefetches_.issue();
  if (may_run_on()) return true;
  while (boosted_.size() < kOverlappingFibers && !ready_.empty()) admit_from_queue();
  // Each fiber adds two lines, so the last of a burst still has half a round in which to arrive.
  prefetch_burst_ = std::min(boosted_.size(), kOverlappingFibers) * 3 / 4;
  boost(*current_);
  return false;
}

Woken Scheduler::park_until(Time deadline) {
  if (deadline == kNever) {
    park();
    return Woken::kByUnpark;
  }
  Timer timer{{}, deadline, current_};
  timers_.arm(timer);
  park();
  return timer.is_linked() ? Woken::kByUnpark : Woken::kByDeadline;
}

Woken Scheduler::park_cancellably(Time deadline) {
  check_may_park();
  FiberState& fiber = *current_;
  fiber.cancellable = true;
  const Woken woken = park_until(deadline);
  fiber.cancellable = false;
  check_may_park();
  return woken;
}

bool Scheduler::await_once(const Wait& wait) {
  FiberState& fiber = *current_;
  fiber.wait = &wait;
  fiber.cancellable = true;
  const Woken woken = park_until(wait.deadline);
  fiber.cancellable = false;
  fiber.wait = nullptr;
  return woken == Woken::kByUnpark && !should_unwind();
}

void Scheduler::pause(Duration duration) {
  const Time deadline = after(now(), duration);
  while (park_until(deadline) != Woken::kByDeadline) {
  }
}

void Scheduler::raise_objection() const {
  if ((current_->objections & FiberState::kInForkedChild) != 0) reject_outsider();
  if (!is_parking_allowed()) fail(Errc::kMisuse, "{}", kParkedWhereForbidden);
  if (should_unwind()) throw Cancelled{};
}

bool Scheduler::should_unwind() const {
  if ((current_->objections & FiberState::kCancelled) == 0) return false;
  for (const CancelScope* scope = current_->scope; scope != nullptr; scope = scope->outer) {
    if (scope->shields || scope->exceptions != exceptions_in_flight()) break;
    if (scope->cancelled) return true;
  }
  return false;
}

void Scheduler::enter(CancelScope& scope) {
  scope.outer = std::exchange(current_->scope, &scope);
  scope.exceptions = exceptions_in_flight();
  review_cancellation(*current_);
}

void Scheduler::leave(CancelScope& scope) {
  require(current_->scope == &scope, "a Shield was destroyed out of order, or by another fiber");
  current_->scope = scope.outer;
  review_cancellation(*current_);
}

void Scheduler::cancel(FiberState& fiber, CancelScope& scope) {
  scope.cancelled = true;
  review_cancellation(fiber);
  if (fiber.cancellable && (fiber.objections & FiberState::kCancelled) != 0) unpark(fiber);
}

void Scheduler::cancel(FiberSet& fiber_set) {
  fiber_set.cancelled = true;
  for (FiberState* fiber = fiber_set.first; fiber != nullptr; fiber = fiber->next_sibling) {
    cancel(*fiber);
  }
}

std::uint64_t Scheduler::cancel_program() {
  program_cancelled_ = true;
  for (FiberState* const fiber : fibers_) {
    if (fiber->alive && fiber->inherited.role == Role::kProgram) cancel(*fiber);
  }
  program_waiter_ = current_;
  while (program_fibers_ != 0) park();
  program_waiter_ = nullptr;
  return latecomers_;
}

}  // namespace pippin::sched
