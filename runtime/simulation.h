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
/// Virtual time does not advance during a turn of a core's loop. Instead the turn is charged a
/// cost, and the core counts as busy for that long afterward. Time then jumps to the next event.
class Simulation final : public sched::TimeSource {
 public:
  /// Calls a function at a virtual time. Alarms for the same time ring in the order in which they
  /// were set.
  class Alarm : sched::Timer {
   public:
    Alarm(Simulation& simulation, std::function<void()> ring)
        : simulation_{simulation}, ring_{std::move(ring)} {}
    Alarm(const Alarm&) = delete;
    Alarm& operator=(const Alarm&) = delete;

    /// Sets the alarm, unless it is already set for an earlier time. The function may set it again.
    void ring_by(Time time);

   private:
    friend Simulation;

    Simulation& simulation_;
    std::function<void()> ring_;
  };

  /// The simulated CPU that steps one core.
  class Processor {
   public:
    Processor(Simulation& simulation, Core& core);

    /// Schedules a turn at `time`, or as soon after as the core is free. Any turn clears the
    /// request, so a service repeats it in `prepare_to_sleep`.
    void wake_by(Time time);

    /// Adds to the cost of the present turn, and returns when the work so far is done.
    Time charge(Duration cost) { return busy_until_ += cost; }

    /// Stalls the core until `time`, like a stopped process. Call again with an earlier time to
    /// resume the core sooner.
    void suspend_until(Time time);

   private:
    void take_turn();

    Simulation& simulation_;
    Core& core_;
    Time busy_until_{};
    Time suspended_until_{};
    Alarm next_turn_;
  };

  /// The cost of a switch between fibers, and of a turn of the loop. It is what a yield takes on
  /// the real scheduler.
  static constexpr Duration kSwitchCost{12};

  enum class Order {
    kAsOnThreads,
    kShuffled,  ///< The seed also picks each core's next fiber, and how long its turn takes.
  };

  explicit Simulation(std::uint64_t seed, Order order = Order::kAsOnThreads)
      : order_{order}, random_{seed} {}
  Simulation(const Simulation&) = delete;
  Simulation& operator=(const Simulation&) = delete;

  /// The simulation that the calling thread is running, or null.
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

  /// Whether no event is scheduled at all.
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
  std::size_t finished_ = 0;  // How many runtimes, from the first on, are known to have finished.
};

}  // namespace pippin::runtime
