#pragma once

#include <initializer_list>
#include <memory>
#include <optional>

#include <pippin/sched/wait_any.h>

namespace pippin {

/// While one exists, its signals are events that a fiber or a thread waits for. Several may take
/// the same signal; when the last goes, the earlier handler is back. A signal that comes again
/// before it was taken may count once.
class Signals {
 public:
  /// Throws `Errc::kInvalidArgument` for one that cannot be caught, or that a fault raises.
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
