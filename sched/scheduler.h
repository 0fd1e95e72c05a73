#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <functional>
#include <map>
#include <utility>
#include <vector>

#include "base/random.h"
#include "base/ring.h"
#include "sched/fiber_state.h"
#include "sched/inbox.h"
#include "sched/prefetch_queue.h"
#include "sched/roster.h"
#include "sched/timer_wheel.h"

namespace pippin::sched {

enum class Woken { kByUnpark, kByDeadline };

/// Stacks of one size, each with the fiber that lives on it.
struct FiberPool {
  FiberPool(std::size_t stack_size, Guards guards) : stacks{stack_size, guards} {}

  StackAllocator stacks;
  std::vector<FiberState*> idle;
  std::size_t size = 0;
};

/// Runs the fibers of one core, each until it parks. It does no I/O and owns no thread: whoever
/// owns it calls `run_turn` again and again, inside an `Activation`.
///
/// All waiting is `park` and `unpark`. A waiter publishes `current()` and parks in a loop on its
/// own condition; whoever makes the condition true unparks it. An unpark may come without cause.
class Scheduler {
 public:
  struct Options {
    std::size_t stack_size = 128 * kKiB;
    Guards guards = Guards::kWherePossible;

    /// Called with an exception that escaped a fiber which nobody will join. Must not park.
    std::function<void(std::exception_ptr)> on_stray_failure{};

    /// Called with an exception that escaped a fiber whose set lacks `keeps_failure`. Must not
    /// park.
    std::function<void(const FiberState&, std::exception_ptr)> on_service_failure{};

    /// Called with a fiber's exception that cannot be rethrown, because another exception is
    /// already unwinding the fiber's parent.
    std::function<void(const std::exception_ptr&)> on_dropped_failure{};

    /// Ends the owner's sleep. Called from any thread.
    std::function<void()> wake{};

    unsigned core = 0;  ///< For messages.
  };

  /// While an `Activation` exists, the scheduler is the calling thread's current scheduler.
  class Activation {
   public:
    explicit Activation(Scheduler& scheduler);
    Activation(const Activation&) = delete;
    Activation& operator=(const Activation&) = delete;
    ~Activation() { activate(outer_); }

   private:
    Scheduler* outer_;
  };

  struct Counters {
    std::uint64_t spawned = 0;
    std::atomic<std::uint64_t> switches = 0;  ///< Atomic only so that another thread may read it.
    std::size_t alive = 0;
  };

  static constexpr std::size_t kMaxFibers = std::size_t{1} << 21;

  Scheduler(const TimeSource& time, Options options);
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;

  /// Fibers that are still alive are dropped, not unwound: see `cancel_program`.
  ~Scheduler();

  static Scheduler* of_thread() noexcept { return active_; }

  /// The calling fiber's scheduler. Throws `Errc::kMisuse` outside a runtime.
  static Scheduler& here() {
    if (active_ == nullptr) [[unlikely]]
      reject_outsider();
    return *active_;
  }

  /// For the child of a `fork`. If a fiber forked, the child goes on as an ordinary thread on that
  /// fiber's stack, and never switches to the copies of the parent's other fibers.
  static void leave_in_child() noexcept;

  // For the owner's loop.

  /// Wakes the fibers whose deadlines have passed, then runs those that are ready for a bounded
  /// number of switches. Returns whether any ran.
  bool run_turn(Time now);

  bool has_ready_fibers() const {
    return has_urgent_fibers() || !background_.empty() || from_afar_.has_mail();
  }
  Time next_deadline() const { return timers_.next_due(); }
  const Counters& counters() const { return counters_; }
  const std::vector<FiberState*>& pooled_fibers() const { return fibers_; }

  /// From now on each turn runs one ready fiber, drawn from `random`.
  void shuffle(Random& random) { shuffler_ = &random; }

  // For fibers and for the loop.

  Time now() const noexcept { return time_.now(); }
  std::chrono::system_clock::time_point calendar_time() const { return time_.calendar_time(); }
  FiberState& current() const { return *current_; }

  /// Starts a fiber in `fiber_set`. If that is null, the fiber gets a set of its own, and the
  /// caller must hold it by a handle.
  FiberState& spawn(const Body& body, void* source, FiberSet* fiber_set,
                    InheritedAttributes inherited, std::size_t stack_size = 0);

  /// Starts a copy of `fn` as a fiber of `fiber_set`.
  template <class Fn>
  FiberState& spawn(FiberSet& fiber_set, InheritedAttributes inherited, Fn fn) {
    return spawn(BodyOf<Fn, void>::kBody, &fn, &fiber_set, inherited);
  }

  /// Puts a parked fiber at the back of the ready fibers. Does nothing if the fiber is not parked.
  void unpark(FiberState& fiber) {
    if (std::exchange(fiber.parked, false)) make_ready(fiber);
  }

  /// Like `unpark`, but any thread may call it. It takes effect on the core's next turn.
  void unpark_from_afar(FiberState& fiber);

  /// Makes the owner's loop run another turn. Any thread may call it.
  void wake_loop() { unpark_from_afar(loop_); }

  /// Like `unpark`, for a fiber that waited only briefly in the middle of an operation. The fiber
  /// gets a wake-up boost: it runs ahead of the run queue, while its stack is still in the cache. A
  /// fiber gets a bounded number of such boosts in a row.
  void unpark_boosted(FiberState& fiber) {
    if (std::exchange(fiber.parked, false)) boost(fiber);
  }

  /// Makes the fiber's present or next cancellable call throw `Cancelled`, and every later one.
  void cancel(FiberState& fiber) { cancel(fiber, fiber.whole); }
  void cancel(FiberSet& fiber_set);

  /// Gives up the handle of a fiber, which may still be running.
  void release_handle(FiberState& fiber) noexcept;

  void report_stray_failure(std::exception_ptr failure) const noexcept;
  void report_dropped_failure(const std::exception_ptr& failure) const noexcept {
    if (options_.on_dropped_failure) options_.on_dropped_failure(failure);
  }

  /// Whether `cancel_program` has been called. Once true, it stays true.
  bool is_stopping() const { return program_cancelled_; }

  // For fibers only.

  /// Suspends the calling fiber until it is unparked. Cancelling does not wake it.
  [[gnu::always_inline]] void park() {
    current_->parked = true;
    switch_away();
  }

  Woken park_until(Time deadline);

  /// Like `park_until`, but throws `Cancelled` once the fiber is cancelled.
  Woken park_cancellably(Time deadline = kNever);

  /// Parks once, and records `wait` as the reason. Returns false if the wait's deadline has passed,
  /// or if the fiber should unwind.
  bool await_once(const Wait& wait);

  /// Parks until `done` is set, and returns true. Returns false if the wait's deadline passes
  /// first, or if the fiber should unwind.
  [[gnu::always_inline]] bool await(const Wait& wait, const bool& done) {
    if (wait.deadline == kNever) [[likely]] {
      FiberState& fiber = *current_;
      fiber.wait = &wait;
      fiber.cancellable = true;
      park();
      fiber.cancellable = false;
      fiber.wait = nullptr;
      if (done) [[likely]]
        return true;
      if (should_unwind()) return false;
    }
    while (await_once(wait) && !done) {
    }
    return done;
  }

  /// Parks for `duration`, whoever unparks or cancels the fiber meanwhile.
  void pause(Duration duration);

  /// Lets the other ready fibers run. Throws as `check_may_park` does.
  [[gnu::always_inline]] void yield() {
    FiberState& from = *current_;
    if (needs_care(from) || !boosted_.empty() || --switches_left_ < 0) [[unlikely]]
      return yield_with_care();
    ready_.push(&from);
    FiberState& to = take_from_queue();
    // A lone fiber may compute for long between yields, so let the loop poll at its next yield.
    if (&to == &from) end_turn();
    switch_between(from, to);
  }

  /// Whether the calling fiber can skip a brief wait, because no other fiber is ready and the
  /// loop's turn is not due. A skipped wait counts as a switch.
  [[gnu::always_inline]] bool may_run_on() {
    return !has_urgent_fibers() && current_->objections == 0 && --switches_left_ >= 0;
  }

  /// Lets other fibers run while these bytes are loaded into the cache. The calling fiber resumes
  /// with a wake-up boost. It is never unwound here.
  [[gnu::always_inline]] void overlap(const std::byte* first, std::size_t length) {
    if (boosted_.empty() && may_run_on()) return;
    prefetches_.add(first, length);
    overlap();
  }

  /// The same for whatever the fiber has added to `prefetches`.
  [[gnu::always_inline]] void overlap() {
    if (prefetches_.size() >= prefetch_burst_) [[unlikely]] {
      if (issue_prefetches()) return;
    } else {
      ++current_->wake_up_boosts;
      boosted_.push(current_);
    }
    switch_away();
  }

  PrefetchQueue& prefetches() { return prefetches_; }

  /// Makes the next switch go to the owner's loop, because there is something to poll for.
  void end_turn() { switches_left_ = 0; }

  /// Call between two operations. A fiber that has used up its wake-up boosts yields here.
  /// Otherwise it would lose its boost in the middle of the next operation, which is a worse
  /// moment.
  void yield_if_due() {
    if (current_->wake_up_boosts >= kFairWakeUpBoosts) [[unlikely]]
      give_way();
  }

  /// Call where the fiber may be unwound and is about to park. Throws `Cancelled` if it is
  /// cancelled and not unwinding already, and `Errc::kMisuse` inside a `NoParking`.
  void check_may_park() const {
    if (current_->objections != 0) [[unlikely]]
      raise_objection();
  }

  /// Like `check_may_park`, for a place where the fiber must not be unwound: checks only for a
  /// `NoParking`.
  void check_parking_is_allowed() const {
    if (!is_parking_allowed()) [[unlikely]]
      raise_objection();
  }

  bool is_parking_allowed() const { return (current_->objections & FiberState::kMustNotPark) == 0; }

  /// Whether `check_may_park` would throw `Cancelled`.
  bool should_unwind() const;

  unsigned exceptions_in_flight() const { return thread_.exceptions->uncaught; }

  /// Cancel scopes nest. A scope that was entered must be left before it is destroyed.
  void enter(CancelScope& scope);
  void leave(CancelScope& scope);
  void arm(Timer& timer) { timers_.arm(timer); }

  /// Parks until every fiber of `fiber_set` has ended. If the caller is cancelled, cancels the set
  /// and goes on waiting. Returns whether that happened.
  bool wait_for(FiberSet& fiber_set);

  /// Cancels the program's fibers, present and future, and parks until none is left. Returns how
  /// many have started since the first call.
  std::uint64_t cancel_program();

 private:
  // A fiber that has had this many wake-up boosts goes to the back of the run queue before its next
  // operation. With a turn of `n` operations, one in `n` takes `n` times the mean latency. Longer
  // turns would save reloading the fiber's stack into the cache.
  static constexpr std::uint32_t kFairWakeUpBoosts = 8;
  // After this many it goes to the back even in the middle of an operation.
  static constexpr std::uint32_t kMaxWakeUpBoosts = 128;
  // How many fibers take turns in `overlap`: enough to hide a miss, and few enough for the L1
  // cache.
  static constexpr std::size_t kOverlappingFibers = 32;

  // A turn runs about as many fibers as were ready when it began: enough to pay for a poll, and few
  // enough that completions and timers are seen promptly.
  static constexpr std::size_t kFewestSwitchesPerTurn = 32;
  static constexpr std::size_t kMostSwitchesPerTurn = 512;

  static constexpr std::size_t kPrefetchDistance = 6;

  [[noreturn]] static void reject_outsider();
  [[noreturn]] static void fiber_main(Context::Transfer transfer) noexcept;

  static void activate(Scheduler* scheduler) {
    active_ = scheduler;
    core_identity = scheduler != nullptr ? scheduler->roster_entry_.identity : 0;
  }

  bool has_urgent_fibers() const { return !ready_.empty() || !boosted_.empty(); }

  static bool is_boosted(const FiberState& fiber) {
    return (fiber.objections & FiberState::kIsBoosted) != 0;
  }

  [[gnu::always_inline]] void boost(FiberState& fiber) {
    if (++fiber.wake_up_boosts > kMaxWakeUpBoosts && !is_boosted(fiber)) [[unlikely]]
      return ready_.push(&fiber);
    boosted_.push(&fiber);
  }

  void make_ready(FiberState& fiber) {
    constexpr auto kUnusual = FiberState::kInBackground | FiberState::kIsBoosted;
    if ((fiber.objections & kUnusual) != 0) [[unlikely]]
      return (is_boosted(fiber) ? boosted_ : background_).push(&fiber);
    ready_.push(&fiber);
  }

  void fire_timers(Time now);
  void keep_queue_moving(Time now);
  void run_in_background(Time now);
  void cancel(FiberState& fiber, CancelScope& scope);
  void raise_objection() const;
  FiberPool& pool_for(std::size_t stack_size);
  FiberState& create_fiber(FiberPool& pool, Role role);
  void run_body(FiberState& fiber) noexcept;
  void note_failure(FiberState& fiber, std::exception_ptr failure) noexcept;
  void finish(FiberState& fiber) noexcept;
  void recycle(FiberState& fiber) noexcept;
  void switch_away();
  void switch_away_with_care();
  void yield_with_care();
  void give_way();
  void admit_from_queue();
  bool issue_prefetches();
  FiberState& pick_next();
  FiberState& take_boosted();
  FiberState& take_from_queue();
  void switch_between(FiberState& from, FiberState& to);

  /// Whether a switch from `fiber` must take the slow path: the fiber has an objection, an
  /// exception, or unusual floating-point modes.
  bool needs_care(const FiberState& fiber) const {
    return fiber.objections != 0 || thread_.exceptions->any() ||
           !thread_.usual_modes.are_in_force();
  }

  [[gnu::tls_model("initial-exec")]] static inline thread_local Scheduler* active_ = nullptr;

  FiberState* current_ = &loop_;
  std::ptrdiff_t switches_left_ = 0;
  Ring<FiberState*> boosted_;
  Ring<FiberState*> ready_;
  ThreadVariables thread_;
  Counters counters_;
  std::size_t prefetch_burst_ = 0;
  PrefetchQueue prefetches_;
  const TimeSource& time_;

  std::size_t fewest_switches_ = kFewestSwitchesPerTurn;
  Time last_turn_{};
  Time next_promotion_{};
  Ring<FiberState*> background_;
  Time next_background_turn_{};
  Random* shuffler_ = nullptr;

  std::vector<FiberState*> fibers_;
  std::size_t program_fibers_ = 0;
  bool program_cancelled_ = false;
  std::uint64_t latecomers_ = 0;
  FiberState* program_waiter_ = nullptr;
  Options options_;
  FiberPool usual_pool_;
  std::map<std::size_t, FiberPool> other_pools_;
  RosterEntry roster_entry_;
  Inbox<FiberState*> from_afar_;
  FiberState loop_;  // Stands for the caller of `run_turn`.
  TimerWheel timers_;
};

// When a fiber resumes, the processor's return-address predictor holds another fiber's calls. Each
// return between the switch and the fiber's own code is therefore mispredicted, so the functions
// below are all inlined.

[[gnu::always_inline]] inline void Scheduler::switch_away() {
  FiberState& from = *current_;
  if (needs_care(from)) [[unlikely]]
    return switch_away_with_care();
  switch_between(from, pick_next());
}

[[gnu::always_inline]] inline FiberState& Scheduler::pick_next() {
  if (--switches_left_ < 0) [[unlikely]]
    return loop_;
  if (!boosted_.empty()) return take_boosted();
  return ready_.empty() ? loop_ : take_from_queue();
}

[[gnu::always_inline]] inline FiberState& Scheduler::take_boosted() {
  // Prefetch only if many fibers are runnable. With few, a boosted fiber's frames are still in the
  // L1 cache after its short wait.
  if (!ready_.empty() && boosted_.size() > 2) {
    const std::uintptr_t frames = boosted_.peek(2)->context.registers().stack;
    prefetch(reinterpret_cast<const void*>(frames));
    prefetch(reinterpret_cast<const void*>(frames + kCacheLine));
  }
  return *boosted_.pop();
}

[[gnu::always_inline]] inline FiberState& Scheduler::take_from_queue() {
  // Prefetch the state of a fiber that runs soon, and the frames right below it. If the queue is
  // shorter than the distance, the pointer is stale, which is harmless for a prefetch.
  const auto soon = reinterpret_cast<std::uintptr_t>(ready_.peek(kPrefetchDistance));
  for (std::size_t line = 0; line < 4; ++line) {
    prefetch(reinterpret_cast<const void*>(soon - line * kCacheLine));
  }
  FiberState& next = *ready_.pop();
  next.wake_up_boosts = 0;
  return next;
}

[[gnu::always_inline]] inline void Scheduler::switch_between(FiberState& from, FiberState& to) {
  if (&to == &from) [[unlikely]]
    return;
  current_ = &to;
  constexpr auto kRelaxed = std::memory_order_relaxed;
  counters_.switches.store(counters_.switches.load(kRelaxed) + 1, kRelaxed);
  const int error_number = *thread_.error_number;
  from.context.switch_to(to.context);
  *thread_.error_number = error_number;
}

[[gnu::always_inline]] inline bool Scheduler::wait_for(FiberSet& fiber_set) {
  static constexpr WaitKind kJoin{"the end of a fiber", Reach::kFibers};
  const Wait wait{.kind = &kJoin, .culprit = &fiber_set.first};
  FiberState& fiber = *current_;
  fiber.wait = &wait;
  fiber_set.joiner = &fiber;
  bool passed_on = false;
  while (fiber_set.first != nullptr) {
    fiber.cancellable = (fiber.objections & FiberState::kCancelled) == 0;
    if (!fiber.cancellable && !std::exchange(passed_on, true)) cancel(fiber_set);
    park();
  }
  fiber.cancellable = false;
  fiber.wait = nullptr;
  fiber_set.joiner = nullptr;
  fiber_set.cancelled = false;
  return passed_on;
}

/// While a `NoParking` exists, it is an error for the calling fiber to park.
class NoParking {
 public:
  explicit NoParking(Scheduler& scheduler) : fiber_{scheduler.current()} {
    fiber_.objections |= FiberState::kMustNotPark;
  }
  NoParking(const NoParking&) = delete;
  NoParking& operator=(const NoParking&) = delete;
  ~NoParking() { fiber_.objections &= static_cast<std::uint8_t>(~FiberState::kMustNotPark); }

 private:
  FiberState& fiber_;
};

/// While a `PriorityBoost` exists, the calling fiber goes ahead of the run queue whenever it wakes.
/// Use it for work that others wait for, and for work that is too urgent to wait behind many
/// runnable fibers.
class PriorityBoost {
 public:
  explicit PriorityBoost(Scheduler& scheduler)
      : fiber_{scheduler.current()}, is_nested_{(fiber_.objections & FiberState::kIsBoosted) != 0} {
    fiber_.objections |= FiberState::kIsBoosted;
  }
  PriorityBoost(const PriorityBoost&) = delete;
  PriorityBoost& operator=(const PriorityBoost&) = delete;

  ~PriorityBoost() {
    if (is_nested_) return;
    fiber_.objections &= static_cast<std::uint8_t>(~FiberState::kIsBoosted);
    fiber_.wake_up_boosts = 0;
  }

 private:
  FiberState& fiber_;
  bool is_nested_;
};

}  // namespace pippin::sched
