#include <array>
#include <cerrno>
#include <memory>
#include <vector>

#include <gmock/gmock.h>

#include <pippin/pippin.h>

#include "sched/scheduler.h"
#include "tests/support/expect_error.h"
#include "tests/support/fibers.h"

namespace pippin {
namespace {

using namespace std::chrono_literals;
using test::FailsWith;
using test::Finally;
using test::on_one_core;
using testing::ElementsAre;
using testing::StrEq;
using testing::ThrowsMessage;

TEST(Fibers, TakeTurnsInOrderWhenTheyYield) {
  std::string trace;
  on_one_core([&] {
    FiberGroup group;
    for (const char name : {'a', 'b', 'c'}) {
      group.spawn([&, name] {
        for (int i = 0; i < 3; ++i, yield()) trace += name;
      });
    }
    group.join();
  });
  EXPECT_EQ(trace, "abcabcabc");
}

int plain_function_calls = 0;
void plain_function() { ++plain_function_calls; }

TEST(Fibers, RunPlainFunctionsAndMoveOnlyLargeAndAlignedClosures) {
  on_one_core([] {
    spawn(plain_function).join();
    FunctionRef<void()>{plain_function}();
    EXPECT_EQ(plain_function_calls, 2);

    int seen = 0;
    spawn([&, owned = std::make_unique<int>(7)] { seen = *owned; }).join();
    EXPECT_EQ(seen, 7);

    struct alignas(256) Large {
      std::array<int, 1000> numbers;
    } large{};
    large.numbers.back() = 9;
    spawn([&seen, large] {
      seen =
          large.numbers.back() + static_cast<int>(reinterpret_cast<std::uintptr_t>(&large) % 256);
    }).join();
    EXPECT_EQ(seen, 9);
  });
}

TEST(Fibers, DestroyTheirClosureBeforeJoinReturns) {
  on_one_core([] {
    const auto shared = std::make_shared<int>();
    spawn([shared] { yield(); }).join();
    EXPECT_EQ(shared.use_count(), 1);
  });
}

TEST(Fibers, ReuseOneStackWhenSpawnedOneAfterAnother) {
  on_one_core([] {
    spawn([] {}).join();
    const std::size_t stacks = sched::Scheduler::here().pooled_fibers().size();
    for (int i = 0; i < 1000; ++i) spawn([] {}).join();
    EXPECT_EQ(sched::Scheduler::here().pooled_fibers().size(), stacks);
  });
}

TEST(Fibers, EachKeepTheirOwnErrno) {
  on_one_core([] {
    Fiber other = spawn([] { errno = EPIPE; });
    errno = ENOENT;
    other.join();
    EXPECT_EQ(errno, ENOENT);
  });
}

/// How many times two fibers wake each other with a wake-up boost before a fiber in the run queue
/// gets its turn.
int rallies_before_the_queue_moves(bool with_priority_boost) {
  int rallies = 0;
  on_one_core([&] {
    sched::Scheduler& scheduler = sched::Scheduler::here();
    std::array<sched::FiberState*, 2> players{};
    bool served = false;
    FiberGroup group;
    for (const int side : {0, 1}) {
      group.spawn([&, side] {
        std::optional<sched::PriorityBoost> priority_boost;
        if (with_priority_boost) priority_boost.emplace(scheduler);
        for (players[side] = &scheduler.current(); !served && rallies < 1'000'000; ++rallies) {
          if (players[1 - side] != nullptr) scheduler.unpark_boosted(*players[1 - side]);
          scheduler.park();
        }
        scheduler.unpark(*players[1 - side]);
      });
    }
    group.spawn([&] { served = true; });
    group.join();
  });
  return rallies;
}

TEST(Fibers, ThatKeepGettingWakeUpBoostsDoNotStarveTheOthers) {
  EXPECT_LT(rallies_before_the_queue_moves(false), 300);
}

TEST(Fibers, WithAPriorityBoostStayAheadAndYetDoNotStarveTheOthers) {
  const int rallies = rallies_before_the_queue_moves(true);
  EXPECT_GT(rallies, 1'000);
  EXPECT_LT(rallies, 1'000'000);
}

TEST(Fibers, WithAPriorityBoostPassTheQueueHoweverTheyAreWoken) {
  on_one_core([] {
    sched::Scheduler& scheduler = sched::Scheduler::here();
    const auto others_that_come_first = [&] {
      int others = 0;
      FiberGroup group;
      group.spawn([&, &waiter = scheduler.current()] { scheduler.unpark(waiter); });
      for (int i = 0; i < 10; ++i) group.spawn([&] { ++others; });
      scheduler.park();
      const int first = others;
      group.join();
      return first;
    };
    {
      const sched::PriorityBoost outer{scheduler};
      { const sched::PriorityBoost inner{scheduler}; }
      EXPECT_EQ(others_that_come_first(), 0);
    }
    EXPECT_EQ(others_that_come_first(), 10);
  });
}

TEST(Sleep, WakesFibersInOrderOfDeadlineAndNeverEarly) {
  std::vector<int> order;
  on_one_core([&] {
    FiberGroup group;
    for (const int seconds : {3'000, 1, 200, 0, 20}) {
      group.spawn([&, seconds] {
        const Time start = Clock::now();
        sleep_for(std::chrono::seconds{seconds});
        EXPECT_GE(Clock::now() - start, std::chrono::seconds{seconds});
        order.push_back(seconds);
      });
    }
    group.join();
  });
  EXPECT_THAT(order, ElementsAre(0, 1, 20, 200, 3'000));
}

TEST(Sleep, EndsEvenWhileAnotherFiberYieldsInALoop) {
  on_one_core([] {
    bool woke = false;
    Fiber sleeper = spawn([&] {
      sleep_for(1ms);
      woke = true;
    });
    int yields = 0;
    for (; !woke && yields < 1'000'000; ++yields) yield();
    EXPECT_TRUE(woke);
    sleeper.join();
  });
}

TEST(Sleep, TakesEndlessAndNegativeDurations) {
  bool woke = false;
  on_one_core([&] {
    spawn([&] {
      sleep_for(std::chrono::hours::max());
      woke = true;
    });
    sleep_for(-5s);
    sleep_for(24h * 365);
  });
  EXPECT_FALSE(woke);
}

TEST(Exceptions, ReachTheJoiner) {
  on_one_core([] {
    Fiber fiber = spawn([] { throw std::runtime_error{"boom"}; });
    EXPECT_THAT([&] { fiber.join(); }, ThrowsMessage<std::runtime_error>(StrEq("boom")));
  });
}

TEST(Exceptions, AGroupRethrowsTheFirstOnceAllHaveEnded) {
  on_one_core([] {
    bool ended = false;
    FiberGroup group;
    group.spawn([&] {
      sleep_for(1s);
      ended = true;
      throw std::runtime_error{"second"};
    });
    group.spawn([] { throw std::runtime_error{"first"}; });
    EXPECT_THAT([&] { group.join(); }, ThrowsMessage<std::runtime_error>(StrEq("first")));
    EXPECT_TRUE(ended);
  });
}

TEST(Exceptions, EachFiberThatYieldsInsideACatchSeesItsOwn) {
  on_one_core([] {
    const auto catch_and_yield = [](const char* name, bool rethrow) {
      return [=] {
        try {
          throw std::runtime_error{name};
        } catch (const std::exception&) {
          yield();
          if (rethrow) throw;
        }
      };
    };
    Fiber first = spawn(catch_and_yield("first", true));
    Fiber leaver = spawn(catch_and_yield("leaver", false));
    Fiber last = spawn(catch_and_yield("last", true));
    EXPECT_THAT([&] { first.join(); }, ThrowsMessage<std::runtime_error>(StrEq("first")));
    EXPECT_THAT([&] { last.join(); }, ThrowsMessage<std::runtime_error>(StrEq("last")));
    leaver.join();
  });
}

TEST(Exceptions, AFiberThatParksWhileUnwindingDoesNotLendItsCountToOthers) {
  on_one_core([] {
    int seen = -1;
    try {
      const Finally look{[&] { spawn([&] { seen = std::uncaught_exceptions(); }).join(); }};
      throw std::runtime_error{"unwinding"};
    } catch (const std::exception&) {
      EXPECT_EQ(seen, 0);
    }
  });
}

[[gnu::noinline]] void throw_from_depth(int depth) {
  std::array<volatile char, 300> frame{};
  if (depth == 0) throw std::runtime_error{"deep"};
  if (depth > 0) throw_from_depth(depth - 1);
  frame[0] = 1;
}

TEST(Exceptions, LeaveAStackFitForReuse) {
  on_one_core([] {
    for (int depth = 20; depth > 0; --depth) {
      EXPECT_THROW(spawn([depth] { throw_from_depth(depth); }).join(), std::runtime_error);
    }
  });
}

TEST(Exceptions, FromAFiberThatNobodyJoinsStopTheRuntime) {
  const auto program = [] {
    on_one_core([] {
      spawn([] { throw std::runtime_error{"stray"}; });
      sleep_for(1h);
    });
  };
  EXPECT_THAT(program, ThrowsMessage<std::runtime_error>(StrEq("stray")));
}

TEST(Exceptions, ThatLeaveAGroupsScopeCancelItsFibersAndTheirs) {
  on_one_core([] {
    bool unwound = false;
    try {
      FiberGroup group;
      group.spawn([&] {
        spawn([&] {
          const Finally note{[&] { unwound = true; }};
          sleep_for(Duration::max());
        }).join();
      });
      sleep_for(1ms);
      throw std::runtime_error{"parent"};
    } catch (const std::exception&) {
      EXPECT_TRUE(unwound);
    }
  });
}

TEST(Stopping, UnwindsParkedAndYieldingFibers) {
  int destroyed = 0;
  on_one_core([&] {
    spawn([&] {
      const Finally count{[&] { ++destroyed; }};
      sleep_for(1h);
    });
    spawn([&] {
      const Finally count{[&] {
        sleep_for(1ms);  // A destructor may still park.
        ++destroyed;
      }};
      for (;;) yield();
    });
    yield();
  });
  EXPECT_EQ(destroyed, 2);
  EXPECT_EQ(std::uncaught_exceptions(), 0);
}

TEST(Misuse, IsNamed) {
  EXPECT_THAT([] { yield(); }, FailsWith(Errc::kMisuse, "inside pippin::run"));
  EXPECT_THAT([] { spawn([] {}); }, FailsWith(Errc::kMisuse, "inside pippin::run"));
  test::Stepper{2, 0}.run([] {
    Fiber fiber = spawn([] {});
    EXPECT_THAT([&] { on_core(1, [&] { fiber.join(); }); },
                FailsWith(Errc::kMisuse, "another core"));
    fiber.join();
    EXPECT_THAT([&] { fiber.join(); }, FailsWith(Errc::kMisuse, "joined before"));

    FiberGroup group;
    group.spawn([&] { group.join(); });
    yield();
    EXPECT_THAT([&] { group.join(); }, FailsWith(Errc::kMisuse, "its own FiberGroup"));
  });
}

/// Runs `fn` as the fiber of a group that an exception leaves, at once or after `delay`.
void cancel_after(Duration delay, FunctionRef<void()> fn) {
  const auto leave = [&] {
    FiberGroup group;
    group.spawn(fn);
    if (delay > 0s) sleep_for(delay);
    throw std::runtime_error{"leave"};
  };
  EXPECT_THAT(leave, ThrowsMessage<std::runtime_error>(StrEq("leave")));
}

TEST(Cancellation, AJoinerThatWasAlreadyCancelledWaitsForItsChild) {
  on_one_core([] {
    bool child_ran = false;
    cancel_after(0s, [&] {
      const Finally check{[&] { EXPECT_TRUE(child_ran); }};
      spawn([&] { child_ran = true; }).join();
    });
  });
}

TEST(Cancellation, ReachesAFiberThatEntersTheGroupLater) {
  on_one_core([] {
    const Time start = Clock::now();
    try {
      FiberGroup group;
      group.spawn([&] { group.spawn([] { sleep_for(1h); }); });
      throw std::runtime_error{"leave"};
    } catch (const std::runtime_error&) {
      EXPECT_LT(Clock::now() - start, 1s);
    }
  });
}

TEST(Cancellation, ReachesWhatAFiberRunsOnOtherCores) {
  test::Stepper{3, 0}.run([] {
    const Time start = Clock::now();
    cancel_after(1ms, [] { on_each_core([] { sleep_for(1h); }); });
    EXPECT_LT(Clock::now() - start, 1s);
  });
}

TEST(Cancellation, TheRuntimeWaitsForFibersThatStartWhileItStops) {
  bool ended = false;
  test::Stepper{2, 0}.run([&] {
    spawn([&] {
      const Finally late{[&] {
        sleep_for(1s);
        on_core(1, [&] {
          spawn([&] {
            sched::Scheduler::here().pause(1s);
            ended = true;
          });
        });
      }};
      sleep_for(1h);
    });
    yield();
  });
  EXPECT_TRUE(ended);
}

}  // namespace
}  // namespace pippin
