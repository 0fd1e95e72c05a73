#pragma once

#include <memory>
#include <vector>

#include "base/random.h"
#include "runtime/poller.h"
#include "runtime/reactor.h"
#include "runtime/service.h"
#include "runtime/user_metrics.h"
#include "runtime/visits.h"
#include "sched/scheduler.h"

namespace pippin::runtime {

class Runtime;

/// A scheduler, the services that it polls, and the only source of time, randomness and I/O for the
/// code that runs on it.
///
/// A core is an object, not a thread. Normally one thread steps one core, but a test or simulator
/// may step many in turn, on a clock of its own. Other threads may call `poller().wake()`,
/// `visits()`, `progress()` and `is_asleep()`.
class Core {
 public:
  Core(Runtime& runtime, unsigned index, const sched::TimeSource& time,
       sched::Scheduler::Options options, std::uint64_t seed);
  Core(const Core&) = delete;
  Core& operator=(const Core&) = delete;
  ~Core();

  static Core* of_thread() noexcept { return active_; }

  /// The calling fiber's core. Throws `Errc::kMisuse` outside a runtime.
  static Core& here();

  Runtime& runtime() const { return runtime_; }
  unsigned index() const { return index_; }
  sched::Scheduler& scheduler() { return scheduler_; }
  Poller& poller() { return poller_; }
  Random& random() { return random_; }
  Visits& visits() { return visits_; }
  UserMetrics& user_metrics() { return user_metrics_; }

  /// Opened on first use. It outlives every service.
  Reactor& reactor() { return reactor_ ? *reactor_ : open_reactor(); }

  Time now() const { return scheduler_.now(); }

  /// One turn of the loop: runs ready fibers, then polls. Returns whether there was any work.
  bool step();

  /// Returns whether the core has nothing to do until it is woken or its next deadline comes.
  bool prepare_to_sleep();

  /// Until when a core that has just run out of work should keep polling before it sleeps.
  Time poll_until() const;

  /// Grows with every turn and every switch.
  std::uint64_t progress() const { return turns_ + scheduler_.counters().switches; }
  bool is_asleep() const { return asleep_; }

  /// The total time spent in turns that found work.
  Duration busy() const { return busy_; }

  /// Stops counting busy time at `time`. A simulation needs this, because its cores go to sleep
  /// without first running a turn that finds no work.
  void rest_from(Time time) {
    if (std::exchange(last_step_worked_, false)) busy_ += time - last_step_;
  }

  /// Blocks the thread until there may be work again.
  void sleep();

  /// Constructs a service, which may park meanwhile, and polls it from now on.
  template <class Derived, class... Args>
  Derived& start(Args&&... args) {
    auto service = std::make_unique<Derived>(std::forward<Args>(args)...);
    return static_cast<Derived&>(*services_.emplace_back(std::move(service)));
  }

  /// The first service of that type, or null.
  template <class Derived>
  Derived* find() const {
    for (const auto& service : services_) {
      if (auto* const found = dynamic_cast<Derived*>(service.get())) return found;
    }
    return nullptr;
  }

  /// Stops and destroys a service. Parks.
  void stop(Service& service);

  /// Stops every service but the first `kept`, newest first. Parks.
  void stop_services(std::size_t kept);

  std::size_t service_count() const { return services_.size(); }

  bool has_service_that_wakes_any_fiber() const;

  /// The counters of the core, of its services and of the program.
  Metrics collect_metrics();

 private:
  class Activation;

  Reactor& open_reactor();

  [[gnu::tls_model("initial-exec")]] static inline thread_local Core* active_ = nullptr;
  static const int kLeftInChild;  // Its initializer makes `fork` reset `active_` in the child.

  Runtime& runtime_;
  unsigned index_;
  Random random_;
  Time last_step_{};
  bool last_step_worked_ = false;
  Duration busy_{};
  Time last_work_in_memory_{};
  std::atomic<std::uint64_t> turns_ = 0;
  std::atomic<bool> asleep_ = false;
  sched::Scheduler scheduler_;
  Poller poller_;
  Visits visits_{poller_};
  UserMetrics user_metrics_;
  std::unique_ptr<Reactor> reactor_;
  std::vector<std::unique_ptr<Service>> services_;
};

}  // namespace pippin::runtime
