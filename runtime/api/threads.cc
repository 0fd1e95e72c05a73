#include "runtime/api/threads.h"

#include <pthread.h>
#include <sys/prctl.h>

#include <cmath>
#include <condition_variable>
#include <latch>
#include <thread>

#include "base/fail.h"
#include "runtime/api/polling_backoff.h"
#include "runtime/inspect/monitor.h"
#include "runtime/machine.h"

namespace pippin::runtime {
namespace {

/// What a core does when it has run out of work.
enum class Idling { kSleep, kPollThenSleep, kPoll };

Idling choose_idling(const Runtime& runtime, const Options& options) {
  if (options.busy_poll) return Idling::kPoll;
  // Poll only if the cgroup's quota covers every core. Otherwise idle cores would use up the quota
  // that busy cores need, and the kernel would throttle them all.
  const bool has_quota = cgroup_cpus().value_or(HUGE_VAL) >= runtime.core_count();
  return has_quota ? Idling::kPollThenSleep : Idling::kSleep;
}

/// Polls for as long as that is cheaper than sleeping, and returns whether work came.
bool poll_for_work(Core& core, PollingBackoff& backoff) {
  const Time end = core.poll_until();
  Time now = core.now();
  if (now >= end || !backoff.allows_polling(now)) return false;
  for (; now < end; now = core.now()) {
    if (!core.step()) continue;
    backoff.note_success();
    return true;
  }
  backoff.note_failure(now);
  return false;
}

void run_core(Core& core, Idling idling) {
  // The default slack of 50 µs would make every timer of a sleeping core that late.
  ::prctl(PR_SET_TIMERSLACK, 1'000UL);
  const Runtime& runtime = core.runtime();
  PollingBackoff backoff;
  for (bool worked = false; !runtime.finished();) {
    const bool has_just_worked = std::exchange(worked, core.step());
    if (worked || idling == Idling::kPoll) continue;
    worked = has_just_worked && idling == Idling::kPollThenSleep && poll_for_work(core, backoff);
    if (!worked) core.sleep();
  }
}

/// On a pinned core, the CPUs that its runtime was allowed.
thread_local const std::vector<unsigned>* cpus_before_pinning = nullptr;

/// Restores the affinity in the child of a fork, which would otherwise be confined to the CPU of
/// the core that forked.
[[maybe_unused]] const int kUnpinsChild = ::pthread_atfork(nullptr, nullptr, [] {
  if (const auto* const cpus = std::exchange(cpus_before_pinning, nullptr)) run_on_cpus(*cpus);
});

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
  const Idling idling = choose_idling(runtime, options);
  Monitor monitor{runtime, options};
  Finish finish;

  // No core starts until every core has a thread. If a thread could not be created, the cores that
  // had started would wait for it forever.
  std::latch all_created{1};
  bool complete = false;
  std::vector<std::jthread> threads;
  threads.reserve(runtime.core_count());
  try {
    for (unsigned index = 0; index < runtime.core_count(); ++index) {
      threads.emplace_back([&, index] {
        ::pthread_setname_np(::pthread_self(), fmt::format("pippin-{}", index).c_str());
        if (options.pin) {
          pin_to_cpu(cpus[(options.first_cpu + std::size_t{index}) % cpus.size()]);
          cpus_before_pinning = &cpus;
        }
        monitor.note_thread(index, ::gettid());
        all_created.wait();
        if (complete) run_core(runtime.core(index), idling);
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
