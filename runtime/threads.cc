#include "runtime/threads.h"

#include <pthread.h>
#include <sys/prctl.h>

#include <cmath>
#include <condition_variable>
#include <latch>
#include <thread>

#include "base/fail.h"
#include "runtime/inspect/monitor.h"
#include "runtime/machine.h"

namespace pippin::runtime {
namespace {

void run_core(Core& core, bool may_spin) {
  // The default slack of 50 µs would make every timer of a sleeping core that late.
  ::prctl(PR_SET_TIMERSLACK, 1'000UL);
  const Runtime& runtime = core.runtime();
  Time sleep_at{};
  while (!runtime.finished()) {
    if (core.step()) {
      sleep_at = sched::kNever;
      continue;
    }
    if (sleep_at == sched::kNever) sleep_at = may_spin ? core.poll_until() : Time{};
    if (core.now() >= sleep_at) core.sleep();
  }
}

/// Tells the monitor's thread that the cores are done.
class Finish {
 public:
  void announce() {
    const std::scoped_lock lock{mutex_};
    finished_ = true;
    announced_.notify_one();
  }

  bool await(Duration patience) {
    std::unique_lock lock{mutex_};
    return announced_.wait_for(lock, patience, [this] { return finished_; });
  }

 private:
  std::mutex mutex_;
  std::condition_variable announced_;
  bool finished_ = false;
};

}  // namespace

void run_on_threads(Runtime& runtime, const Options& options) {
  const std::vector<unsigned> cpus = allowed_cpus();
  // What an idle core spends of a quota, a busy one lacks, and the kernel then stops them all.
  const bool may_spin = CgroupLimits::read().cpus.value_or(HUGE_VAL) >= runtime.core_count();
  Monitor monitor{runtime, options};
  Finish finish;

  // No core starts until all have a thread: the others would wait for a missing one for ever.
  std::latch all_created{1};
  bool complete = false;
  std::vector<std::jthread> threads;
  threads.reserve(runtime.core_count());
  try {
    for (unsigned index = 0; index < runtime.core_count(); ++index) {
      threads.emplace_back([&, index] {
        ::pthread_setname_np(::pthread_self(), fmt::format("pippin-{}", index).c_str());
        if (options.pin) pin_to_cpu(cpus[(options.first_cpu + std::size_t{index}) % cpus.size()]);
        monitor.note_thread(index, ::gettid());
        all_created.wait();
        if (complete) run_core(runtime.core(index), may_spin);
        finish.announce();
      });
    }
    complete = true;
  } catch (const std::system_error& error) {
    all_created.count_down();
    fail(Errc::kUnavailable, "cannot start {} cores: {}; ask for fewer, or raise ulimit -u",
         runtime.core_count(), error.code().message());
  }
  all_created.count_down();
  while (!finish.await(monitor.period())) monitor.look();
}

}  // namespace pippin::runtime
