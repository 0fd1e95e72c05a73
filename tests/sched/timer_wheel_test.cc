#include "sched/timer_wheel.h"

#include <map>
#include <memory>

#include <gtest/gtest.h>

#include "base/random.h"

namespace pippin::sched {
namespace {

Duration any_scale(Random& random) { return Duration{random.next() >> (16 + random.below(48))}; }

TEST(TimerWheels, AgreeWithASortedMapUnderRandomUse) {
  for (std::uint64_t seed = 0; seed < 20; ++seed) {
    Random random{seed};
    TimerWheel wheel;
    std::multimap<Time, std::unique_ptr<Timer>> model;
    Time now{};
    for (int step = 0; step < 3'000; ++step) {
      const Time deadline = now + any_scale(random);
      wheel.arm(*model.emplace(deadline, new Timer{{}, deadline})->second);
      if (random.below(4) == 0)
        model.erase(std::next(model.begin(), static_cast<int>(random.below(model.size()))));
      if (random.below(8) != 0) continue;

      now += any_scale(random) / 1000;
      while (const Timer* const due = wheel.pop_due(now)) {
        ASSERT_LE(due->deadline, now);
        ASSERT_EQ(due->deadline, model.begin()->first) << "seed " << seed;
        auto entry = model.begin();
        while (entry->second.get() != due) ++entry;
        model.erase(entry);
      }
      ASSERT_GT(wheel.next_due(), now);
      if (!model.empty()) {
        ASSERT_LE(wheel.next_due(), model.begin()->first) << "seed " << seed;
      }
    }
  }
}

TEST(TimerWheels, ADeadlineInThePastIsDueAtOnce) {
  TimerWheel wheel;
  wheel.pop_due(Time{Duration{5'000}});
  Timer timer{{}, Time::min()};
  wheel.arm(timer);
  EXPECT_EQ(wheel.pop_due(Time{Duration{5'000}}), &timer);
}

}  // namespace
}  // namespace pippin::sched
