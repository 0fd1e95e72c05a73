#include "runtime/runtime.h"

#include <sched.h>

#include <csignal>
#include <thread>

#include <gmock/gmock.h>

#include <pippin/pippin.h>

#include "runtime/machine.h"
#include "tests/support/expect_error.h"
#include "tests/support/stepper.h"
#include "tests/support/usage.h"

namespace pippin::runtime {
namespace {

using namespace std::chrono_literals;
using test::FailsWith;
using testing::ElementsAre;
using testing::StrEq;
using testing::ThrowsMessage;

TEST(Cores, EachHasAThreadPinnedToItsOwnCpu) {
  const std::vector<unsigned> allowed = allowed_cpus();
  std::vector<std::vector<unsigned>> masks(3);
  run({.cores = 3, .first_cpu = 1},
      [&] { on_each_core([&] { masks[this_core()] = allowed_cpus(); }); });
  for (std::size_t core = 0; core < masks.size(); ++core) {
    EXPECT_THAT(masks[core], ElementsAre(allowed[(core + 1) % allowed.size()]));
  }
  EXPECT_EQ(allowed_cpus(), allowed);
}

TEST(Cores, DefaultToWhatTheAffinityMaskAllows) {
  std::thread{[] {
    pin_to_cpu(allowed_cpus().back());
    run({}, [] { EXPECT_EQ(core_count(), 1U); });
  }}.join();
}

TEST(Cores, TooManyAndNestedRuntimesAreRefused) {
  EXPECT_THAT([] { run({.cores = 5000}, [] {}); }, FailsWith(Errc::kInvalidArgument, "1024"));
  run({.cores = 1}, [] {
    EXPECT_THAT([] { run({}, [] {}); }, FailsWith(Errc::kMisuse, "from a fiber"));
    EXPECT_THAT([] { on_core(1, [] {}); }, FailsWith(Errc::kInvalidArgument, "no core 1"));
  });
}

TEST(Failures, OneInAServicesFiberStopsTheRuntime) {
  sched::FiberSet family;
  const auto program = [&] {
    on_core(1, [&] {
      Core::here().scheduler().spawn(family, {sched::Role::kService},
                                     [] { throw std::runtime_error{"lost"}; });
    });
    sleep_for(1h);
  };
  EXPECT_THAT([&] { run({.cores = 2}, program); },
              ThrowsMessage<std::runtime_error>(StrEq("lost")));
}

TEST(Failures, AGroupCanStopTheRuntimeWithoutBeingJoined) {
  const auto program = [] {
    FiberGroup connections{OnFailure::kStopRuntime};
    connections.spawn([] { throw std::runtime_error{"lost"}; });
    sleep_for(1h);
  };
  EXPECT_THAT([&] { run({.cores = 1}, program); },
              ThrowsMessage<std::runtime_error>(StrEq("lost")));
}

TEST(Cores, TwoStepInOneThreadOnAFakeClockAndTheSeedFixesTheRun) {
  const auto trace_of = [](std::uint64_t seed) {
    std::vector<std::pair<unsigned, Duration>> trace;
    const std::thread::id thread = std::this_thread::get_id();
    test::Stepper{2, seed}.run([&] {
      on_each_core([&] {
        for (int i = 0; i < 20; ++i) {
          sleep_for(1h + Duration{Core::here().random().below(1'000'000)});
          on_core(1 - this_core(), [&] {
            EXPECT_EQ(std::this_thread::get_id(), thread);
            trace.emplace_back(this_core(), Clock::now().time_since_epoch());
          });
        }
      });
    });
    return trace;
  };
  ASSERT_EQ(trace_of(1).size(), 40U);
  EXPECT_GE(trace_of(1).back().second, 20h);
  EXPECT_EQ(trace_of(1), trace_of(1));
  EXPECT_NE(trace_of(1), trace_of(2));
}

TEST(Calls, MoreThanARingHoldsAllArriveInBothDirections) {
  std::array<int, 2> served{};
  run({.cores = 2}, [&] {
    on_each_core([&] {
      FiberGroup callers;
      for (int i = 0; i < 200; ++i) {
        callers.spawn([&] {
          for (int j = 0; j < 10; ++j) on_core(1 - this_core(), [&] { ++served[this_core()]; });
        });
      }
      callers.join();
    });
  });
  EXPECT_THAT(served, ElementsAre(2'000, 2'000));
}

TEST(Calls, BringBackAFailureOnceEveryCoreIsDone) {
  run({.cores = 2}, [] {
    bool slow_one_done = false;
    const auto call = [&] {
      on_each_core([&] {
        if (this_core() == 1) throw std::runtime_error{"over there"};
        sleep_for(5ms);
        slow_one_done = true;
      });
    };
    EXPECT_THAT(call, ThrowsMessage<std::runtime_error>(StrEq("over there")));
    EXPECT_TRUE(slow_one_done);
  });
}

TEST(Calls, WakeACoreAtAnyPointOfFallingAsleep) {
  int answers = 0;
  run({.cores = 2}, [&] {
    for (int i = 0; i < 2'000; ++i) {
      sleep_for(40us + Duration{i * 20});
      on_core(1, [&] { ++answers; });
    }
  });
  EXPECT_EQ(answers, 2'000);
}

class Probe final : public Service {
 public:
  Probe(std::string name, std::vector<std::string>& events)
      : name_{std::move(name)}, events_{events} {}

  bool poll() noexcept override {
    ++polls;
    return false;
  }

  void stop() noexcept override {
    sleep_for(1ms);
    events_.push_back("stop " + name_);
  }

  int polls = 0;

 private:
  std::string name_;
  std::vector<std::string>& events_;
};

TEST(Services, ArePolledAndStopNewestFirstAfterTheProgramsFibers) {
  std::vector<std::string> events;
  run({.cores = 2}, [&] {
    const Probe& first = Core::here().start<Probe>("first", events);
    Core::here().start<Probe>("second", events);
    on_core(1, [&] {
      spawn([&] {
        try {
          sleep_for(1h);
        } catch (const Cancelled&) {
          events.emplace_back("fiber unwound");
          throw;
        }
      });
    });
    EXPECT_GT(first.polls, 0);
  });
  EXPECT_THAT(events, ElementsAre("fiber unwound", "stop second", "stop first"));
}

TEST(Idle, ACoreSleepsInTheKernelInsteadOfPolling) {
  std::vector<std::string> events;
  run({.cores = 1}, [&] {
    const auto store = kv::Store::open("shm://", {.memory = 64 * kMiB});
    store.put("key", "value");
    store.put("key", "another");
    sleep_for(200ms);

    const Probe& probe = Core::here().start<Probe>("probe", events);
    const std::uint64_t sleeps = test::thread_status("voluntary_ctxt_switches:");
    const std::uint64_t verbs = store.statistics().verbs;
    sleep_for(1s);
    EXPECT_LT(probe.polls, 50'000);  // Polling throughout would make millions.
    EXPECT_LT(test::thread_status("voluntary_ctxt_switches:") - sleeps, 20U);
    EXPECT_EQ(store.statistics().verbs, verbs);
    EXPECT_EQ(store.get("key"), "another");
  });
}

TEST(Stopping, ASignalUnwindsEveryCoreAndIsReported) {
  for (const int number : {SIGINT, SIGTERM}) {
    std::atomic<int> unwound = 0;
    const auto program = [&] {
      run({.cores = 2, .stop_on_signal = true}, [&] {
        on_each_core([&] {
          const std::shared_ptr<void> count{nullptr, [&](void*) { ++unwound; }};
          if (this_core() == 1) std::raise(number);
          sleep_for(1h);
        });
      });
    };
    EXPECT_THAT(program, FailsWith(Errc::kInterrupted, number == SIGINT ? "SIGINT" : "SIGTERM"));
    EXPECT_EQ(unwound, 2);
    EXPECT_EQ(std::signal(number, SIG_DFL), SIG_DFL);
  }
}

TEST(Stopping, ASignalThatComesTwiceAtOnceDoesNotKill) {
  const auto program = [] {
    run({.cores = 1, .stop_on_signal = true}, [] {
      std::raise(SIGINT);
      std::raise(SIGTERM);
      sleep_for(1h);
    });
  };
  EXPECT_THAT(program, FailsWith(Errc::kInterrupted, "SIGINT"));
}

TEST(Clocks, TheMachinesKeepsPaceWithTheKernels) {
  using std::chrono::steady_clock;
  Clock::now();
  const auto outer_start = steady_clock::now();
  const Time start = Clock::now();
  std::this_thread::sleep_for(50ms);
  const Duration measured = Clock::now() - start;
  EXPECT_GE(measured, 49ms);
  EXPECT_LE(measured, (steady_clock::now() - outer_start) * 1.02);
}

}  // namespace
}  // namespace pippin::runtime
