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

/// Runs functions on other cores. A call stays on the caller's stack; a pointer to it travels there
/// and back over a ring for each pair of cores that talk. A core is told of its mail once for
/// each batch, and at the end of the sender's turn.
class Calls final : public Service {
 public:
  struct Call {
    unsigned target = 0;
    FunctionRef<void()> function;
    bool is_brief = false;  ///< It neither parks nor throws, and so needs no fiber.
    std::exception_ptr failure{};

    // Filled in by `make`.
    bool answered = false;
    bool shielded = false;
    unsigned origin = 0;
    sched::InheritedAttributes inherited{};
    sched::FiberState* caller = nullptr;
    std::size_t* unanswered = nullptr;

    sched::FiberState* server = nullptr;  // For the target alone.
  };

  Calls(Core& core, unsigned core_count);

  /// Runs each call as a fiber of `inherited` on its target, and parks until all have returned.
  /// Cancelling the caller cancels those of the program. Rethrows the first failure.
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
  alignas(kCacheLine) std::atomic<bool> has_mail_ = false;  // Spares a look at every inbox.
};

}  // namespace pippin::runtime
