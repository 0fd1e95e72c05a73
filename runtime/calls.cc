#include "runtime/calls.h"

#include "runtime/runtime.h"

namespace pippin::runtime {
namespace {

/// Whether the fiber is inside a `Shield`, with no time-out inside that, so nothing can unwind it.
bool is_shielded(const sched::FiberState& fiber) {
  const sched::CancelScope* scope = fiber.scope;
  while (scope != nullptr && !scope->shields && !scope->has_deadline) scope = scope->outer;
  return scope != nullptr && scope->shields;
}

}  // namespace

Calls::Calls(Core& core, unsigned core_count)
    : core_{core}, outboxes_(core_count), inboxes_(core_count) {}

void Calls::make(std::span<Call> calls, sched::InheritedAttributes inherited) {
  sched::Scheduler& scheduler = core_.scheduler();
  std::size_t unanswered = calls.size();
  for (Call& call : calls) {
    call.origin = core_.index();
    call.inherited = inherited;
    call.shielded = is_shielded(scheduler.current());
    call.caller = &scheduler.current();
    call.unanswered = &unanswered;
    send(call.target, call);
  }
  sched::FiberState& caller = scheduler.current();
  bool passed_on = inherited.role != sched::Role::kProgram;
  static constexpr sched::WaitKind kOwn{"a call on another core", sched::Reach::kFibers};
  static constexpr sched::WaitKind kServices{"a service on another core", sched::Reach::kWorld};
  const sched::Wait wait{passed_on ? &kServices : &kOwn};
  while (unanswered != 0) {
    if (!passed_on && scheduler.should_unwind()) {
      passed_on = true;
      pass_cancellation_on(calls);
    } else {
      caller.wait = &wait;
      caller.cancellable = !passed_on;
      scheduler.park();
      caller.cancellable = false;
      caller.wait = nullptr;
    }
  }

  // Rethrow a real failure in preference to `Cancelled`, which that failure may have caused on
  // another core.
  bool cancelled = false;
  for (const Call& call : calls) {
    try {
      if (call.failure) std::rethrow_exception(call.failure);
    } catch (const Cancelled&) {
      cancelled = true;
    }
  }
  if (!cancelled) return;
  if (scheduler.should_unwind() || scheduler.exceptions_in_flight() == 0) throw Cancelled{};
}

// Rings are FIFO, so each cancellation arrives after its call, which is then running or finished.
void Calls::pass_cancellation_on(std::span<Call> calls) {
  for (const Call& call : calls) {
    const auto cancel = [&call] {
      if (call.server != nullptr) Core::here().scheduler().cancel(*call.server);
    };
    Call request{.target = call.target, .function = cancel, .is_brief = true};
    make({&request, 1}, {sched::Role::kService});
  }
}

void Calls::notify(unsigned target) {
  core_.runtime().calls_of(target).has_mail_.exchange(true);
  core_.runtime().core(target).poller().wake();
}

void Calls::send(unsigned target, Call& call) {
  std::unique_ptr<Outbox>& outbox = outboxes_[target];
  if (!outbox) {
    outbox = std::make_unique<Outbox>(Outbox{std::make_unique<Ring>(), {}});
    core_.runtime().calls_of(target).inboxes_[core_.index()] = outbox->ring.get();
  }
  if (Call** const place = outbox->overflow.empty() ? outbox->ring->vacancy() : nullptr) {
    *place = &call;
    outbox->ring->push();
    if (outbox->unannounced++ == 0) to_notify_.push_back(target);
    if (outbox->unannounced % kBatch == 0) notify(target);
  } else {
    outbox->overflow.push_back(&call);
    ++overflowing_;
  }
}

bool Calls::flush(unsigned target) {
  Outbox* const outbox = outboxes_[target].get();
  if (outbox == nullptr) return false;
  const std::size_t before = overflowing_;
  for (; !outbox->overflow.empty() && outbox->ring->vacancy() != nullptr; --overflowing_) {
    *outbox->ring->vacancy() = outbox->overflow.front();
    outbox->ring->push();
    outbox->overflow.pop_front();
  }
  if (overflowing_ != before) notify(target);
  return overflowing_ != before;
}

void Calls::serve(Call& call) {
  const auto answer = [this, &call] {
    call.server = nullptr;
    call.answered = true;
    send(call.origin, call);
  };
  if (call.is_brief) {
    call.function();
    return answer();
  }
  try {
    call.server = &core_.scheduler().spawn(servers_, call.inherited, [&call, answer] {
      try {
        // A new fiber starts cancelled while the runtime stops, so carry the caller's shield over.
        std::optional<Shield> shield;
        if (call.shielded) shield.emplace();
        call.function();
        if (call.server->whole.cut_short) throw Cancelled{};
      } catch (...) {
        call.failure = std::current_exception();
      }
      answer();
    });
  } catch (...) {
    call.failure = std::current_exception();
    answer();
  }
}

bool Calls::poll() noexcept {
  const bool worked = take_mail() || !to_notify_.empty();
  for (const unsigned target : to_notify_) {
    if (std::exchange(outboxes_[target]->unannounced, 0) % kBatch != 0) notify(target);
  }
  to_notify_.clear();
  return worked;
}

bool Calls::take_mail() {
  bool worked = false;
  for (unsigned target = 0; overflowing_ != 0 && target < outboxes_.size(); ++target) {
    worked |= flush(target);
  }
  if (!has_mail_.load(std::memory_order_relaxed) || !has_mail_.exchange(false)) return worked;
  for (const std::atomic<Ring*>& inbox : inboxes_) {
    Ring* const ring = inbox.load(std::memory_order_acquire);
    for (; ring != nullptr && ring->front() != nullptr; worked = true) {
      Call& call = **ring->front();
      ring->pop();
      if (!call.answered) {
        serve(call);
      } else if (--*call.unanswered == 0) {
        core_.scheduler().unpark(*call.caller);
      }
    }
  }
  return worked;
}

bool Calls::prepare_to_sleep() noexcept { return !poll() && overflowing_ == 0; }

}  // namespace pippin::runtime
