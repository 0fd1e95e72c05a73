#include "runtime/inspect/monitor.h"

#include <algorithm>
#include <future>

#include "base/fail.h"
#include "runtime/inspect/stall.h"
#include "runtime/log.h"
#include "runtime/machine.h"

namespace pippin::runtime {
namespace {

using namespace std::chrono_literals;

constexpr Duration kLongestPeriod = 125ms;
constexpr Duration kBetweenStallReports = 10s;

/// What `fn(core)` returns on each core that answers within a second.
template <class Fn>
auto ask_each_core(Runtime& runtime, Fn fn) {
  using Answer = std::invoke_result_t<Fn, Core&>;
  std::vector<Future<Answer>> futures;
  for (unsigned index = 0; index < runtime.core_count(); ++index) {
    Core& core = runtime.core(index);
    futures.push_back(core.visits().make([&core, fn] { return fn(core); }));
  }
  const Deadline deadline{1s};
  std::vector<std::optional<Answer>> answers(futures.size());
  for (std::size_t index = 0; index < futures.size(); ++index) {
    if (futures[index].wait_until(deadline)) answers[index] = futures[index].get();
  }
  return answers;
}

/// Returns `describe()`, called on a new thread. Reading symbols takes much stack, and the monitor
/// runs on the stack of the caller of `run`. In the child of a fork, that may be a fiber's small
/// stack.
template <class Describe>
std::string on_large_stack(Describe describe) {
  return std::async(describe).get();
}

}  // namespace

Monitor::Monitor(Runtime& runtime, const Options& options)
    : runtime_{runtime},
      stall_threshold_{options.stall_threshold},
      period_{stall_threshold_ > 0s
                  ? std::clamp<Duration>(stall_threshold_ / 4, 1ms, kLongestPeriod)
                  : kLongestPeriod},
      cores_never_sleep_{options.busy_poll},
      cores_(runtime.core_count()) {
  if (options.dump_signal == 0 || SignalSubscription::is_handled_by_program(options.dump_signal)) {
    return;
  }
  dump_signal_.emplace(std::array{options.dump_signal}, [this](int) { dump_wanted_ = true; });
}

void Monitor::look() {
  for (unsigned index = 0; index < cores_.size(); ++index) look_for_stall(index);
  if (dump_wanted_.exchange(false)) {
    log("a dump of all fibers:\n{}", on_large_stack([this] { return describe_all_fibers(); }));
  }
  look_for_deadlock();
  look_for_stuck_stop();
}

std::string Monitor::describe_all_fibers() {
  const std::vector<std::optional<FiberDump>> dumps = take_dumps(true);
  std::string text = describe(dumps);
  for (unsigned index = 0; index < cores_.size(); ++index) {
    if (dumps[index]) continue;
    text += fmt::format("core {} is held by {}", index,
                        describe_holder(runtime_.core(index).scheduler(), cores_[index].thread));
  }
  return text;
}

// A fiber that waits for a service cannot be unwound, so after the service has failed the runtime
// may never finish. Blocking calls get all the time they need, since one may be saving data.
void Monitor::look_for_stuck_stop() {
  constexpr Duration kLongestStop = 10s;
  if (!runtime_.has_failed_service() || runtime_.blocking_pool().is_busy()) {
    stopping_looks_ = 0;
  } else if (++stopping_looks_ * period_ >= kLongestStop && !runtime_.finished()) {
    die("the runtime did not stop within 10 s of the failure above");
  }
}

void Monitor::look_for_stall(unsigned index) {
  Core& core = runtime_.core(index);
  Watched& watched = cores_[index];
  const std::uint64_t progress = core.progress();
  const bool stands = std::exchange(watched.progress, progress) == progress && !core.is_asleep();
  watched.stalled_looks = stands ? watched.stalled_looks + 1 : 0;
  if (stall_threshold_ == 0s) return;
  const std::int64_t looks_to_report = std::max<std::int64_t>(stall_threshold_ / period_, 1);
  if (watched.stalled_looks != looks_to_report || Clock::now() < watched.quiet_until) return;

  const std::string holder =
      on_large_stack([&] { return describe_holder(core.scheduler(), watched.thread); });
  if (holder.empty() || core.progress() != progress || runtime_.finished()) return;
  watched.quiet_until = Clock::now() + kBetweenStallReports;
  log("core {} has been held for {} ms by {}", index, stall_threshold_ / 1ms, holder);
}

// The cores are asked twice before a deadlock is reported, because a call between cores may be in
// flight the first time. By the second time, at least a turn later, the call has arrived, and some
// fiber has run or is ready.
void Monitor::look_for_deadlock() {
  constexpr int kFirstAsk = 2;
  const std::uint64_t switches = count_switches();
  if (std::exchange(switches_, switches) != switches) {
    quiet_looks_ = 0;
    may_be_deadlock_ = true;
  }
  if (!may_be_deadlock_ || ++quiet_looks_ < kFirstAsk) return;
  for (unsigned index = 0; index < cores_.size(); ++index) {
    if (!is_idle(index)) return void(quiet_looks_ = 0);
  }
  may_be_deadlock_ = !could_any_fiber_wake() && count_switches() == switches;
  if (!may_be_deadlock_ || quiet_looks_ == kFirstAsk) return;

  may_be_deadlock_ = false;
  const std::vector<std::optional<FiberDump>> dumps = take_dumps(false);
  const auto has_fibers = [](const auto& dump) { return dump && dump->fibers != 0; };
  if (!std::ranges::any_of(dumps, has_fibers)) return;  // Services are stopping.
  const std::string report = on_large_stack([&] { return describe_deadlock(dumps); });
  // Fibers that are deadlocked during shutdown cannot be unwound, so `run` will never throw the
  // report. Log it instead.
  if (runtime_.is_stopping()) log("{}", report);
  runtime_.abort(std::make_exception_ptr(Error{Errc::kMisuse, report}));
}

/// Call only if the core has not switched fibers lately. A core that never sleeps is then idle if
/// its loop still turns. Otherwise a fiber is hogging the core.
bool Monitor::is_idle(unsigned index) const {
  const Core& core = runtime_.core(index);
  if (!cores_never_sleep_) return core.is_asleep();
  return cores_[index].stalled_looks == 0;
}

bool Monitor::could_any_fiber_wake() {
  const std::size_t known_threads = cores_.size() + 1 + SignalSubscription::threads_in_use() +
                                    runtime_.blocking_pool().idle_threads();
  const sched::Reach enough =
      thread_count() == known_threads ? sched::Reach::kWorld : sched::Reach::kThreads;
  return std::ranges::any_of(ask_each_core(runtime_, widest_reach),
                             [&](const auto& reach) { return !reach || *reach >= enough; });
}

std::uint64_t Monitor::count_switches() const {
  std::uint64_t sum = 0;
  for (unsigned index = 0; index < cores_.size(); ++index) {
    sum += runtime_.core(index).scheduler().counters().switches;
  }
  return sum;
}

std::vector<std::optional<FiberDump>> Monitor::take_dumps(bool with_services) {
  return ask_each_core(runtime_, [=](Core& core) { return FiberDump::of(core, with_services); });
}

}  // namespace pippin::runtime
