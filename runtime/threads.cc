#include "runtime/threads.h"

#include <pthread.h>
#include <sys/prctl.h>

#include <latch>
#include <thread>

#include "base/fail.h"
#include "runtime/machine.h"

namespace pippin::runtime {
namespace {

using namespace std::chrono_literals;

/// About what falling asleep and being woken would cost.
constexpr Duration kPollBeforeSleeping = 50us;

void run_core(Core& core) {
  // The default slack of 50 µs would make every timer of a sleeping core that late.
  ::prctl(PR_SET_TIMERSLACK, 1'000UL);
  const Runtime& runtime = core.runtime();
  Time sleep_at{};
  while (!runtime.finished()) {
    if (core.step()) {
      sleep_at = sched::kNever;
    } else if (sleep_at == sched::kNever) {
      sleep_at = core.now() + kPollBeforeSleeping;
    } else if (core.now() >= sleep_at) {
      core.sleep();
    }
  }
}

}  // namespace

void run_on_threads(Runtime& runtime, const Options& options) {
  // No core starts until all have a thread: the others would wait for a missing one for ever.
  const std::vector<unsigned> cpus = allowed_cpus();
  std::latch all_created{1};
  bool complete = false;
  std::vector<std::jthread> threads;
  threads.reserve(runtime.core_count());
  try {
    for (unsigned index = 0; index < runtime.core_count(); ++index) {
      threads.emplace_back([&, index] {
        ::pthread_setname_np(::pthread_self(), fmt::format("pippin-{}", index).c_str());
        if (options.pin) pin_to_cpu(cpus[(options.first_cpu + std::size_t{index}) % cpus.size()]);
        all_created.wait();
        if (complete) run_core(runtime.core(index));
      });
    }
    complete = true;
  } catch (const std::system_error& error) {
    all_created.count_down();
    fail(Errc::kUnavailable, "cannot start {} cores: {}; ask for fewer, or raise ulimit -u",
         runtime.core_count(), error.code().message());
  }
  all_created.count_down();
}

}  // namespace pippin::runtime
