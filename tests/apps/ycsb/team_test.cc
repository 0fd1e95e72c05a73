#include "apps/ycsb/driver/team.h"

#include <gmock/gmock.h>

#include <pippin/pippin.h>

#include "tests/apps/ycsb/helpers.h"
#include "tests/support/expect_error.h"

namespace pippin::ycsb {
namespace {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr Duration kPatient = 30s;
constexpr Duration kImpatient = 300ms;

void with_store(FunctionRef<void(const kv::Store&)> test) {
  run({.cores = 1}, [&] { test(kv::Store::open("shm://")); });
}

/// Lets fibers play the processes.
void side_by_side(unsigned count, FunctionRef<void(unsigned index)> process) {
  FiberGroup processes;
  for (unsigned index = 0; index < count; ++index) processes.spawn([=] { process(index); });
  processes.join();
}

TEST(Team, EveryProcessGetsEveryMessageOfItsOwnRoundAndRun) {
  with_store([](const kv::Store& store) {
    side_by_side(3, [&](unsigned index) {
      for (const std::string run : {"first", "second", "third"}) {
        Team team{store, {index, 3}, kPatient};
        for (unsigned round = 0; round < 3; ++round) {
          if (round == index) sleep_for(2ms);
          const std::string stem = run + std::to_string(round);
          EXPECT_THAT(team.exchange(stem + std::to_string(index)),
                      ElementsAre(stem + "0", stem + "1", stem + "2"));
        }
      }
    });
  });
}

TEST(Team, TheCardOfAnEarlierRunDoesNotPassForAProcess) {
  with_store([](const kv::Store& store) {
    side_by_side(2, [&](unsigned index) { Team{store, {index, 2}, kPatient}.line_up(); });
    const auto join_alone = [&] { const Team team{store, {0, 2}, kImpatient}; };
    EXPECT_THAT(join_alone, test::FailsWith(Errc::kTimedOut, "process 1 did not join"));
  });
}

TEST(Team, AProcessThatFallsSilentIsNoticed) {
  with_store([](const kv::Store& store) {
    side_by_side(2, [&](unsigned index) {
      Team team{store, {index, 2}, kImpatient};
      if (index == 1) return;
      EXPECT_THAT([&] { team.line_up(); },
                  test::FailsWith(Errc::kTimedOut, "process 1 has been silent"));
      EXPECT_THROW(team.check(), Error);
    });
  });
}

TEST(Team, AProcessThatIsOnlySlowIsWaitedFor) {
  with_store([](const kv::Store& store) {
    side_by_side(2, [&](unsigned index) {
      Team team{store, {index, 2}, kImpatient};
      if (index == 1) sleep_for(2 * kImpatient);
      team.line_up();
    });
  });
}

TEST(Team, AProcessThatFailsTellsTheOthersWhy) {
  with_store([](const kv::Store& store) {
    side_by_side(2, [&](unsigned index) {
      Team team{store, {index, 2}, kPatient};
      if (index == 1) return team.resign("no room");
      EXPECT_THAT([&] { team.line_up(); },
                  test::FailsWith(Errc::kUnavailable, "process 1 failed: no room"));
    });
  });
}

TEST(Team, DifferentWorkloadsAreNamedByBoth) {
  with_store([](const kv::Store& store) {
    side_by_side(2, [&](unsigned index) {
      const Workload workload = workload_with({index == 0 ? "fieldcount=1" : "fieldcount=2"});
      Team team{store, {index, 2}, kPatient};
      EXPECT_THAT(
          refusal_of([&] { team.agree_on(describe_shared_settings(workload)); }),
          AllOf(HasSubstr("process 0 has fieldcount=1"), HasSubstr("process 1 has fieldcount=2")));
    });
  });
}

TEST(Team, DifferentCountsAreNamedByBoth) {
  with_store([](const kv::Store& store) {
    side_by_side(2, [&](unsigned index) {
      const auto join = [&] { const Team team{store, {index, 2 + index}, kPatient}; };
      EXPECT_THAT(refusal_of(join), AllOf(HasSubstr("0/2"), HasSubstr("1/3")));
    });
  });
}

TEST(Team, TwoProcessesWithOneIndexAreNoticed) {
  with_store([](const kv::Store& store) {
    const auto join = [&](unsigned) { const Team team{store, {0, 2}, kImpatient}; };
    EXPECT_THAT(refusal_of([&] { side_by_side(2, join); }), HasSubstr("also process 0"));
  });
}

}  // namespace
}  // namespace pippin::ycsb
