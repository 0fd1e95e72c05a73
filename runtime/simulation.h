#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <string>

#include "runtime/runtime.h"
#include "sched/timer_wheel.h"

namespace pippin::runtime {

/// Runs any number of runtimes in the calling thread, on virtual time. A seed fixes the run.
///
/// Time stands still during a turn of a core's loop. What the turn is charged keeps that core busy
/// afterwards, and time then leaps to whatever is due next.
class Simulation final : public sched::TimeSource {
 public:
  /// Calls a function at a time. Those of one time ring in the order in which they were set.
  class Alarm : sched::Timer {
   public:
    Alarm(Simulation& simulation, std::function<void()> ring)
        : simulation_{simulation}, ring_{std::move(ring)} {}
    Alarm(const Alarm&) = delete;
    Alarm& operator=(const Alarm&) = delete;

    /// Does nothing if it is already set for an earlier time. It may set itself again as it rings.
    void ring_by(Time time);

   private:
    friend Simulation;

    Simulation& simulation_;
    std::function<void()> ring_;
  };

  /// What runs one core.
  class Processor {
   public:
    Processor(Simulation& simulation, Core& core);

    /// Makes sure of a turn at `time`, or as soon after as the core is free. A turn forgets this,
    /// so a service says it again in `prepare_to_sleep`.
    void wake_by(Time time);

    /// Adds to the cost of the present turn, and returns when the work so far is done.
    Time charge(Duration cost) { return busy_until_ += cost; }

    /// The core stands still until `time`, like a stopped process. An earlier time resumes it.
    void suspend_until(Time time);

   private:
    void take_turn();

    Simulation& simulation_;
    Core& core_;
    Time busy_until_{};
    Time suspended_until_{};
    Alarm next_turn_;
  };

  /// The cost of a switch between fibers, and of a turn of the loop: a yield on the real scheduler.
  static constexpr Duration kSwitchCost{12};

  enum class Order {
    kAsOnThreads,
    kShuffled,  ///< The seed also picks each core's next fiber, and how long its turn takes.
  };

  explicit Simulation(std::uint64_t seed, Order order = Order::kAsOnThreads)
      : order_{order}, random_{seed} {}
  Simulation(const Simulation&) = delete;
  Simulation& operator=(const Simulation&) = delete;

  /// The one that the calling thread is running, if any.
  static Simulation* of_thread() noexcept { return active_; }

  Time now() const noexcept override { return now_; }
  Random& random() { return random_; }

  /// Adds a compute node, which the caller then launches. It lives as long as the simulation.
  /// Its time of day is wrong by `clock_error`.
  Runtime& add_runtime(const Options& options, Duration clock_error = {});

  Processor& processor_of(const Core& core) { return *processor_of_.at(&core); }

  /// A place for something that the compute nodes share, such as a memory node. It starts empty.
  std::shared_ptr<void>& equipment(const std::string& name) { return equipment_[name]; }

  /// Runs until every runtime has finished, and returns true; or false, once nothing more is due by
  /// `deadline`.
  bool run(Time deadline = sched::kNever);

  /// Whether nothing is due, ever.
  bool is_at_rest() const { return alarms_.next_due() == sched::kNever; }

 private:
  struct HostClock final : sched::TimeSource {
    HostClock(const Simulation& its_simulation, Duration its_error)
        : simulation{its_simulation}, error{its_error} {}

    Time now() const noexcept override { return simulation.now(); }
    std::chrono::system_clock::time_point calendar_time() const noexcept override {
      return simulation.calendar_time() + error;
    }

    const Simulation& simulation;
    Duration error;
  };

  void wake(Processor& processor);
  bool all_finished();

  [[gnu::tls_model("initial-exec")]] static inline thread_local Simulation* active_ = nullptr;
  static const int kLeftInChild;  // Its initializer makes `fork` reset `active_` in the child.

  Order order_;
  Time now_{};
  Random random_;
  sched::TimerWheel alarms_;
  std::atomic<bool> woken_from_outside_ = false;
  std::deque<Processor> processors_;
  std::map<const Core*, Processor*> processor_of_;
  std::map<std::string, std::shared_ptr<void>> equipment_;
  std::deque<HostClock> clocks_;
  std::deque<Runtime> runtimes_;
  std::size_t finished_ = 0;  // So many of the first runtimes are known to have.
};

}  // namespace pippin::runtime
