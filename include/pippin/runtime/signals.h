#pragma once

#include <initializer_list>
#include <memory>
#include <optional>

#include <pippin/sched/wait_any.h>

namespace pippin {

/// While a `Signals` exists, its signals are events that a fiber or a thread can wait for. Several
/// objects may catch the same signal, and destroying the last restores the earlier handler. A
/// signal that arrives again before a wait has returned it may be reported only once.
class Signals {
 public:
  /// Throws `Errc::kInvalidArgument` for a signal that cannot be caught, or that a fault raises.
  Signals(std::initializer_list<int> numbers);
  Signals(const Signals&) = delete;
  Signals& operator=(const Signals&) = delete;
  ~Signals();

  /// Returns the number of the next signal.
  int wait();
  [[nodiscard]] std::optional<int> wait_until(Deadline deadline);
  [[nodiscard]] std::optional<int> wait_for(Deadline timeout) { return wait_until(timeout); }

  Awaitable awaitable() const;

 private:
  struct State;

  std::unique_ptr<State> state_;
};

}  // namespace pippin
