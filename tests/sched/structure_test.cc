#include <cfenv>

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

TEST(Results, ComeFromJoinAndFromOtherCores) {
  test::Stepper{2, 0}.run([] {
    EXPECT_EQ(*spawn([] { return std::make_unique<int>(3); }).join(), 3);
    const auto large = spawn([] { return std::array<int, 500>{7}; }).join();
    EXPECT_EQ(large.front(), 7);
    EXPECT_EQ(on_core(1, [] { return this_core(); }), 1U);
  });
}

TEST(Results, ThatNobodyTakesAreDestroyed) {
  on_one_core([] {
    auto shared = std::make_shared<int>();
    spawn([shared] { return shared; });
    {
      const Fiber ended = spawn([shared] { return shared; });
      yield();
    }
    EXPECT_EQ(shared.use_count(), 1);
  });
}

TEST(Cancel, UnwindsAFiberAndAllItsChildren) {
  test::Stepper{2, 0}.run([] {
    int unwound = 0;
    const auto wait_for_ever = [&] {
      const Finally count{[&] { ++unwound; }};
      sleep_for(1h);
    };
    Fiber parent = spawn([&] {
      const Fiber held = spawn(wait_for_ever);
      FiberGroup group;
      group.spawn(wait_for_ever);
      on_core(1, wait_for_ever);
      return 1;
    });
    sleep_for(1ms);
    parent.cancel();
    EXPECT_TRUE(parent.wait_for(1s));
    EXPECT_EQ(unwound, 3);
    EXPECT_THAT([&] { parent.join(); }, FailsWith(Errc::kCancelled, "before it had a result"));
  });
}

TEST(Cancel, AFailureCancelsTheOthersOnlyIfTheGroupSaysSo) {
  on_one_core([] {
    const Time start = Clock::now();
    FiberGroup group{OnFailure::kCancelOthers};
    group.spawn([] { sleep_for(1h); });
    group.spawn([] { throw std::range_error{"first"}; });
    EXPECT_THROW(group.join(), std::range_error);
    EXPECT_LT(Clock::now() - start, 1s);

    bool reusable = false;
    group.spawn([&] { reusable = (yield(), true); });
    group.join();
    EXPECT_TRUE(reusable);
  });
}

TEST(Timeouts, GiveTheResultOrNothingAndLeaveTheFiberFit) {
  on_one_core([] {
    const auto after = [](Duration delay) {
      return [=] {
        sleep_for(delay);
        return 5;
      };
    };
    EXPECT_EQ(with_timeout(2s, after(1s)), 5);
    const Time start = Clock::now();
    EXPECT_EQ(with_timeout(2s, after(1h)), std::nullopt);
    EXPECT_LT(Clock::now() - start, 3s);
    EXPECT_FALSE(with_timeout(-1s, [] { yield(); }));
    EXPECT_FALSE(with_timeout(1ms, [] {
      for (;;) yield();
    }));
    EXPECT_EQ(after(1min)(), 5);
  });
}

TEST(Timeouts, NestAndYieldToACancellationFromOutside) {
  on_one_core([] {
    bool went_on = false;
    EXPECT_TRUE(with_timeout(1s, [] { EXPECT_FALSE(with_timeout(1ms, [] { sleep_for(1h); })); }));
    const auto inner = [&] {
      (void)with_timeout(1s, [] { sleep_for(1h); });
      went_on = true;
    };
    EXPECT_FALSE(with_timeout(1ms, inner));
    Fiber fiber = spawn(inner);
    yield();
    fiber.cancel();
    fiber.join();
    EXPECT_FALSE(went_on);
  });
}

TEST(Timeouts, WorkThatAGroupsDestructorCutShortDoesNotPassForComplete) {
  test::Stepper{2, 0}.run([] {
    const auto without_join = [] {
      {
        FiberGroup group;
        group.spawn([] { sleep_for(1s); });
      }
      return 0;
    };
    EXPECT_EQ(with_timeout(1ms, without_join), std::nullopt);
    EXPECT_EQ(with_timeout(1ms, [&] { return on_core(1, without_join); }), std::nullopt);
    EXPECT_EQ(with_timeout(1h, [&] { return with_timeout(1ms, without_join).has_value(); }), false);
    Fiber fiber = spawn(without_join);
    fiber.cancel();
    EXPECT_THAT([&] { fiber.join(); }, FailsWith(Errc::kCancelled, "cancelled"));
  });
}

TEST(Timeouts, InADestructorWithoutAShieldAreExplained) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto program = [] {
    (void)with_timeout(1ms, [] { const Finally late{[] { sleep_for(1s); }}; });
  };
  EXPECT_DEATH(on_one_core(program), "put a pippin::Shield there");
}

TEST(Timeouts, WorkInsideAShieldAndInADestructor) {
  on_one_core([] {
    std::string trace;
    const auto clean_up = [&] {
      sleep_for(1s);
      trace += with_timeout(1ms, [] { sleep_for(1h); }) ? "slept " : "timed out ";
    };
    EXPECT_FALSE(with_timeout(1ms, [&] {
      const Finally last{clean_up};
      {
        const Shield shield;
        clean_up();
      }
      yield();
    }));
    EXPECT_EQ(trace, "timed out timed out ");
  });
}

TEST(FiberLocals, AreEachFibersOwnAndEndWithIt) {
  const FiberLocal<std::shared_ptr<int>> local;
  on_one_core([&] {
    const auto shared = std::make_shared<int>();
    for (int i = 0; i < 2; ++i) {
      spawn([&] {
        EXPECT_EQ(*local, nullptr);
        *local = shared;
        spawn([&] { EXPECT_EQ(*local, nullptr); }).join();
        EXPECT_EQ(local->use_count(), 2);
      }).join();
    }
    EXPECT_EQ(shared.use_count(), 1);
  });
}

TEST(FiberOptions, GiveANameAndAStackOfItsOwn) {
  on_one_core([] {
    const auto deep = [] {
      std::array<volatile char, 900'000> frame;
      frame.front() = 1;
      yield();
      return std::string{fiber_name()};
    };
    EXPECT_EQ(spawn({.name = "deep", .stack_size = 1'000'000}, deep).join(), "deep");
    EXPECT_THAT([] { spawn({.stack_size = 100}, [] {}); },
                FailsWith(Errc::kInvalidArgument, "stack_size"));
  });
}

TEST(FloatingPointModes, FollowTheirFiber) {
  on_one_core([] {
    Fiber upward = spawn([] {
      std::fesetround(FE_UPWARD);
      yield();
      const volatile double one = 1;
      EXPECT_EQ(std::fegetround(), FE_UPWARD);
      EXPECT_GT(one + 1e-30, 1.0);
    });
    yield();
    EXPECT_EQ(std::fegetround(), FE_TONEAREST);
    upward.join();
    std::fesetround(FE_TONEAREST);
  });
}

class ManualTime final : public sched::TimeSource {
 public:
  Time now() const noexcept override { return time; }
  Time time{};
};

/// How many slices of 100 µs background fibers get, beside a normal one that gets `normal`.
int background_slices_beside(int normal) {
  ManualTime clock;
  sched::Scheduler scheduler{clock, {}};
  const sched::Scheduler::Activation activation{scheduler};
  sched::FiberSet family;
  int slices = 0;
  const auto background = [&] {
    while (normal > 0) {
      clock.time += 100us;
      yield();
      ++slices;
    }
  };
  for (int i = 0; i < 50; ++i) {
    scheduler.spawn(family, {.priority = Priority::kBackground}, background);
  }
  scheduler.spawn(family, {}, [&] {
    for (; normal > 0; --normal, scheduler.end_turn(), yield()) clock.time += 100us;
  });
  while (scheduler.run_turn(clock.time)) {
  }
  return slices;
}

TEST(Priorities, BackgroundFibersGetATenthOfABusyCore) {
  EXPECT_NEAR(background_slices_beside(900), 100, 3);
}

TEST(Priorities, ARequestWaitsForOneBackgroundFiberAtMostAndChildrenInherit) {
  on_one_core([] {
    int slices = 0;
    FiberGroup background;
    background.spawn({.priority = Priority::kBackground}, [&] {
      FiberGroup children;
      for (int i = 0; i < 100; ++i) {
        children.spawn([&] {
          for (;; yield()) ++slices;
        });
      }
    });
    sleep_for(1ms);
    ASSERT_GT(slices, 100);
    const int before = slices;
    spawn([] {}).join();
    EXPECT_LE(slices - before, 1);
    background.cancel();
  });
}

}  // namespace
}  // namespace pippin
