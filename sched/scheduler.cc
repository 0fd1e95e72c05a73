#include "sched/scheduler.h"

#include <algorithm>
#include <new>

#include "base/fail.h"
#include "sched/overflow.h"

namespace pippin::sched {
namespace {

// A turn runs about as many fibers as were ready when it began: enough to pay for a poll, and few
// enough that completions and timers are seen promptly.
constexpr std::size_t kFewestSwitchesPerTurn = 32;
constexpr std::size_t kMostSwitchesPerTurn = 512;

constexpr std::string_view kParkedWhereForbidden =
    "the function given to modify tried to park; it must not sleep, yield, join or use a store";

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

void join_family(FiberState& fiber, Family& family) {
  fiber.family = &family;
  fiber.previous_sibling = nullptr;
  fiber.next_sibling = std::exchange(family.first, &fiber);
  if (fiber.next_sibling != nullptr) fiber.next_sibling->previous_sibling = &fiber;
}

void leave_family(FiberState& fiber) {
  FiberState* const before = fiber.previous_sibling;
  (before != nullptr ? before->next_sibling : fiber.family->first) = fiber.next_sibling;
  if (fiber.next_sibling != nullptr) fiber.next_sibling->previous_sibling = before;
}

}  // namespace

Scheduler::Activation::Activation(Scheduler& scheduler)
    : outer_{std::exchange(active_, &scheduler)} {
  [[gnu::tls_model("initial-exec")]] static thread_local ThreadVariables thread;
  if (thread.exceptions == nullptr) [[unlikely]] {
    watch_for_overflows();
    thread = ThreadVariables::of_this_thread();
  }
  scheduler.thread_ = thread;
}

Scheduler::Scheduler(const TimeSource& time, Options options)
    : time_{time},
      on_stray_failure_{std::move(options.on_stray_failure)},
      stacks_{options.stack_size, options.guards} {}

Scheduler::~Scheduler() {
  for (FiberState* const fiber : fibers_) fiber->~FiberState();
}

void Scheduler::reject_outsider() {
  fail(Errc::kMisuse, "this call needs a fiber; make it inside pippin::run, on one of its cores");
}

bool Scheduler::run_turn(Time now) {
  while (const Timer* const timer = timers_.pop_due(now)) {
    // A fiber that cannot be cancelled is in the middle of its work, and others may wait for it.
    FiberState& fiber = *timer->fiber;
    if (fiber.cancellable) {
      unpark(fiber);
    } else {
      unpark_ahead(fiber);
    }
  }
  if (!has_ready_fibers()) return false;
  switches_left_ = static_cast<std::ptrdiff_t>(
      std::clamp(ready_.size() + ahead_.size(), kFewestSwitchesPerTurn, kMostSwitchesPerTurn));
  switch_away();
  return true;
}

[[gnu::noinline]] void Scheduler::switch_away_with_care() {
  FiberState& from = *current_;
  require((from.objections & FiberState::kMustNotPark) == 0, kParkedWhereForbidden);
  if ((from.objections & FiberState::kHasCanary) != 0 &&
      (from.stack.is_overflow(__builtin_frame_address(0)) || from.stack.canary_is_dead())) {
    die_of_overflow(from);
  }
  // Every fiber is resumed with no exception in the thread's variables, and puts back its own.
  const ThreadVariables::Exceptions exceptions = std::exchange(*thread_.exceptions, {});
  switch_between(from, pick_next());
  *thread_.exceptions = exceptions;
}

[[gnu::noinline]] void Scheduler::yield_with_care() {
  check_may_park();
  ready_.push(current_);
  switch_away_with_care();
}

void Scheduler::give_way() {
  current_->head_starts = 0;
  if (ready_.empty()) return;
  // Those who wait are likely as deep in their work as this fiber, and long out of the cache.
  constexpr std::size_t kLines = 16;
  const auto* const soon =
      reinterpret_cast<const std::byte*>(ready_.peek(ready_.size() > 1 ? 1 : 0));
  for (std::size_t line = 0; line < kLines; ++line) prefetch(soon - line * kCacheLine);
  yield();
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

void Scheduler::pause(Duration duration) {
  const Time deadline = after(now(), duration);
  while (park_until(deadline) != Woken::kByDeadline) {
  }
}

void Scheduler::raise_objection() const {
  if ((current_->objections & FiberState::kMustNotPark) != 0) {
    fail(Errc::kMisuse, "{}", kParkedWhereForbidden);
  }
  if (should_unwind()) throw Cancelled{};
}

bool Scheduler::should_unwind() const {
  const bool cancelled = (current_->objections & FiberState::kCancelled) != 0;
  return cancelled && !current_->shielded && std::uncaught_exceptions() == 0;
}

void Scheduler::cancel(FiberState& fiber) {
  fiber.objections |= FiberState::kCancelled;
  if (fiber.cancellable) unpark(fiber);
}

void Scheduler::cancel(Family& family) {
  family.cancelled = true;
  for (FiberState* fiber = family.first; fiber != nullptr; fiber = fiber->next_sibling) {
    cancel(*fiber);
  }
}

std::uint64_t Scheduler::cancel_program() {
  program_cancelled_ = true;
  for (FiberState* const fiber : fibers_) {
    if (fiber->alive && fiber->role == Role::kProgram) cancel(*fiber);
  }
  program_waiter_ = current_;
  while (program_fibers_ != 0) park();
  program_waiter_ = nullptr;
  return latecomers_;
}

FiberState& Scheduler::create_fiber() {
  if (fibers_.size() == kMaxFibers) {
    fail(Errc::kUnavailable, "a core holds at most {} fibers; join some, or use more cores",
         kMaxFibers);
  }
  const std::size_t capacity = std::bit_ceil(fibers_.size() + 1);
  ahead_.reserve(capacity);
  ready_.reserve(capacity);
  fibers_.reserve(capacity);
  idle_fibers_.reserve(capacity);
  const Stack stack = stacks_.allocate();
  return *fibers_.emplace_back(::new (stack.top - sizeof(FiberState))
                                   FiberState{stack, fiber_main});
}

FiberState& Scheduler::spawn(const Body& body, void* source, Family* family, Role role) {
  FiberState& fiber = idle_fibers_.empty() ? create_fiber() : *idle_fibers_.back();
  if (!idle_fibers_.empty()) idle_fibers_.pop_back();
  fiber.body = &body;
  fiber.body_place = fiber.inline_body.data();
  try {
    fiber.body_place = place_for(body, fiber);
    body.construct(fiber.body_place, source);
  } catch (...) {
    free_body(fiber);
    idle_fibers_.push_back(&fiber);
    throw;
  }

  fiber.alive = true;
  fiber.role = role;
  fiber.number = ++counters_.spawned;
  fiber.name.front() = '\0';
  fiber.objections &= FiberState::kHasCanary;
  if (role == Role::kProgram && program_cancelled_) [[unlikely]] {
    fiber.objections |= FiberState::kCancelled;
    ++latecomers_;
  }
  if (family != nullptr && family->cancelled) fiber.objections |= FiberState::kCancelled;
  fiber.has_handle = family == nullptr;
  join_family(fiber, fiber.has_handle ? fiber.own_family : *family);
  fiber.family->home = this;
  ++counters_.alive;
  if (role == Role::kProgram) ++program_fibers_;
  ready_.push(&fiber);
  return fiber;
}

// A pooled fiber keeps its context and runs one body after another, so spawning sets up no stack.
void Scheduler::fiber_main(Context::Transfer transfer) noexcept {
  Scheduler& scheduler = *active_;
  FiberState& fiber = *scheduler.current_;
  fiber.context.enter(transfer);
  for (;;) {
    run_body(fiber);
    scheduler.finish(fiber);
    scheduler.switch_away();
  }
}

[[gnu::always_inline]] inline void Scheduler::run_body(FiberState& fiber) noexcept {
  try {
    fiber.body->run_and_destroy(fiber.body_place);
  } catch (const Cancelled&) {
    // It did as it was asked.
  } catch (...) {
    if (!fiber.family->failure) fiber.family->failure = std::current_exception();
  }
}

void Scheduler::finish(FiberState& fiber) noexcept {
  free_body(fiber);
  leave_family(fiber);
  const Family& family = *fiber.family;
  if (family.first == nullptr && family.joiner != nullptr) unpark(*family.joiner);
  fiber.alive = false;
  --counters_.alive;
  if (fiber.role == Role::kProgram && --program_fibers_ == 0 && program_waiter_ != nullptr) {
    unpark(*program_waiter_);
  }
  if (!fiber.has_handle) recycle(fiber);
}

void Scheduler::release_handle(FiberState& fiber) noexcept {
  fiber.has_handle = false;
  if (!fiber.alive) recycle(fiber);
}

void Scheduler::recycle(FiberState& fiber) noexcept {
  if (fiber.own_family.failure) [[unlikely]] {
    report_stray_failure(std::exchange(fiber.own_family.failure, nullptr));
  }
  idle_fibers_.push_back(&fiber);
}

void Scheduler::report_stray_failure(std::exception_ptr failure) const noexcept {
  require(on_stray_failure_ != nullptr, "an exception escaped a fiber that nobody joins");
  on_stray_failure_(std::move(failure));
}

}  // namespace pippin::sched
