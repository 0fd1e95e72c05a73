#pragma once

#include <atomic>
#include <deque>
#include <exception>
#include <memory>
#include <span>
#include <vector>

#include <pippin/function_ref.h>

#include "base/spsc_ring.h"
#include "runtime/core.h"

namespace pippin::runtime {

/// Runs functions on other cores. A `Call` stays on the caller's stack, and only a pointer to it
/// travels to the target and back. Each pair of cores that talk has a ring in each direction. The
/// target is notified once per batch of calls, and at the end of the sender's turn.
class Calls final : public Service {
 public:
  struct Call {
    unsigned target = 0;
    FunctionRef<void()> function;
    bool is_brief = false;  ///< The function neither parks nor throws, so it needs no fiber.
    std::exception_ptr failure{};

    // Filled in by `make`.
    bool answered = false;
    bool shielded = false;
    unsigned origin = 0;
    sched::InheritedAttributes inherited{};
    sched::FiberState* caller = nullptr;
    std::size_t* unanswered = nullptr;

    // The fiber that runs the call. Only the target core uses it.
    sched::FiberState* server = nullptr;
  };

  Calls(Core& core, unsigned core_count);

  /// Runs each call on its target, as a fiber with the attributes `inherited`, and parks until all
  /// have returned. If the role is `kProgram`, cancelling the caller cancels those fibers. Rethrows
  /// the first failure.
  void make(std::span<Call> calls, sched::InheritedAttributes inherited);

  bool poll() noexcept override;
  bool prepare_to_sleep() noexcept override;

 private:
  using Ring = SpscRing<Call*, 128>;

  static constexpr std::size_t kBatch = 16;

  struct Outbox {
    std::unique_ptr<Ring> ring;
    std::deque<Call*> overflow;
    std::size_t unannounced = 0;
  };

  void pass_cancellation_on(std::span<Call> calls);
  void send(unsigned target, Call& call);
  bool flush(unsigned target);
  void notify(unsigned target);
  bool take_mail();
  void serve(Call& call);

  Core& core_;
  std::vector<std::unique_ptr<Outbox>> outboxes_;  // By target, made on first need.
  std::vector<std::atomic<Ring*>> inboxes_;        // By origin, set by the origin.
  std::vector<unsigned> to_notify_;
  std::size_t overflowing_ = 0;
  sched::FiberSet servers_;
  alignas(kCacheLine) std::atomic<bool> has_mail_ = false;  // Saves checking every inbox.
};

}  // namespace pippin::runtime
