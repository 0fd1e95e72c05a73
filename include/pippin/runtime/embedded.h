#pragma once

#include <concepts>
#include <memory>

#include <pippin/runtime/runtime.h>
#include <pippin/sched/future.h>

namespace pippin {

/// A runtime beside a program's own threads, which hand it work.
class EmbeddedRuntime {
 public:
  /// Returns once the cores run. Throws what `run` would.
  explicit EmbeddedRuntime(const Options& options = {});
  EmbeddedRuntime(const EmbeddedRuntime&) = delete;
  EmbeddedRuntime& operator=(const EmbeddedRuntime&) = delete;

  /// Stops the runtime, and logs any failure.
  ~EmbeddedRuntime();

  unsigned core_count() const;

  /// Runs `fn` as a fiber on `core`. Any thread or fiber may call this. It waits only while 1,024
  /// earlier calls are queued for that core. If the runtime stops first, the future fails with
  /// `Errc::kCancelled`.
  template <std::invocable Fn>
  Future<sched::ResultOf<Fn>> submit(unsigned core, Fn fn) const {
    return sched::hand_over(std::move(fn), [&](auto task) { deliver(core, std::move(task)); });
  }

  /// Unwinds the fibers, waits for the cores, and rethrows the runtime's failure if it had one. It
  /// blocks the calling thread, and throws `Errc::kMisuse` on a fiber of this runtime.
  void stop();

 private:
  struct State;

  void deliver(unsigned core, std::unique_ptr<sched::Task> task) const;

  std::unique_ptr<State> state_;
};

}  // namespace pippin
