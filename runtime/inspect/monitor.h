#pragma once

#include <sys/types.h>

#include <atomic>
#include <optional>
#include <vector>

#include "runtime/inspect/fiber_dump.h"
#include "runtime/runtime.h"
#include "runtime/signal_relay.h"

namespace pippin::runtime {

/// Watches the cores of a runtime from another thread: logs stalls, answers the signal for a dump,
/// and stops the runtime if it is in a deadlock.
class Monitor {
 public:
  Monitor(Runtime& runtime, const Options& options);

  /// Each core's thread calls this before it runs the core.
  void note_thread(unsigned core, pid_t thread) { cores_[core].thread = thread; }

  /// How often to call `look`.
  Duration period() const { return period_; }
  void look();

 private:
  struct Watched {
    std::atomic<pid_t> thread = 0;
    std::uint64_t progress = 0;
    // A count and not a time, because time also passes while the process is stopped.
    int stalled_looks = 0;
    Time quiet_until{};
  };

  void look_for_stall(unsigned index);
  void look_for_deadlock();
  void look_for_stuck_stop();
  std::string describe_all_fibers();
  bool is_idle(unsigned index) const;
  bool could_any_fiber_wake();
  std::uint64_t count_switches() const;
  std::vector<std::optional<FiberDump>> take_dumps(bool with_services);

  Runtime& runtime_;
  Duration stall_threshold_;
  Duration period_;
  bool cores_never_sleep_;
  std::int64_t stopping_looks_ = 0;
  std::vector<Watched> cores_;

  std::uint64_t switches_ = 0;
  int quiet_looks_ = 0;
  bool may_be_deadlock_ = false;

  std::atomic<bool> dump_wanted_ = false;
  std::optional<SignalSubscription> dump_signal_;
};

}  // namespace pippin::runtime
