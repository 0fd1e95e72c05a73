#include "runtime/threads.h"

#include <pthread.h>
#include <semaphore.h>
#include <sys/prctl.h>

#include <array>
#include <csignal>
#include <latch>
#include <optional>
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

/// While it exists, the first SIGINT or SIGTERM aborts the runtime. A second one kills the process,
/// which is the way out if a fiber never parks.
class StopOnSignal {
 public:
  explicit StopOnSignal(Runtime& runtime) {
    if (in_use_.exchange(true)) {
      fail(Errc::kMisuse, "only one runtime at a time can have Options::stop_on_signal");
    }
    ::sem_init(&event_, 0, 0);
    received_ = 0;
    listener_ = std::thread{[&runtime] {
      while (::sem_wait(&event_) != 0) {
      }
      if (received_ == 0) return;
      const std::string name = received_ == SIGINT ? "SIGINT" : "SIGTERM";
      runtime.abort(std::make_exception_ptr(Error{Errc::kInterrupted, "stopped by " + name}));
    }};
    struct sigaction action {};
    action.sa_handler = on_signal;
    action.sa_flags = static_cast<int>(SA_RESTART | SA_RESETHAND);
    for (std::size_t i = 0; i < kSignals.size(); ++i) {
      ::sigaction(kSignals[i], &action, &earlier_[i]);
    }
  }

  StopOnSignal(const StopOnSignal&) = delete;
  StopOnSignal& operator=(const StopOnSignal&) = delete;

  ~StopOnSignal() {
    for (std::size_t i = 0; i < kSignals.size(); ++i) {
      ::sigaction(kSignals[i], &earlier_[i], nullptr);
    }
    ::sem_post(&event_);
    listener_.join();
    in_use_ = false;
  }

 private:
  static constexpr std::array kSignals{SIGINT, SIGTERM};

  static void on_signal(int signal) {
    received_ = signal;
    ::sem_post(&event_);
  }

  static inline std::atomic<bool> in_use_ = false;
  static inline std::atomic<int> received_ = 0;
  static inline sem_t event_;

  std::array<struct sigaction, kSignals.size()> earlier_{};
  std::thread listener_;
};

}  // namespace

void run_on_threads(Runtime& runtime, const Options& options) {
  std::optional<StopOnSignal> stop_on_signal;
  if (options.stop_on_signal) stop_on_signal.emplace(runtime);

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
