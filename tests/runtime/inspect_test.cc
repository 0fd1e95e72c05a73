#include <csignal>
#include <thread>

#include <gmock/gmock.h>

#include <pippin/pippin.h>

#include "tests/support/expect_error.h"
#include "tests/support/process.h"
#include "tests/support/temporary_folder.h"
#include "tests/support/usage.h"

namespace pippin::runtime {
namespace {

using namespace std::chrono_literals;
using testing::ContainsRegex;
using testing::HasSubstr;

std::string patient() { return test::build_path("tests/runtime/patient"); }

TEST(Inspect, AFiberThatHogsItsCoreIsNamedOnceWithItsBacktrace) {
  const test::Outcome outcome = test::Process{{patient(), "hog"}}.wait();
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.err, HasSubstr("core 0 has been held for 200 ms by fiber 3 \"counter\""));
  EXPECT_THAT(outcome.err, HasSubstr("at patient::count_for_a_second()"));
  EXPECT_EQ(outcome.err.find("has been held"), outcome.err.rfind("has been held"));
}

TEST(Inspect, AHogIsNamedAlsoIfTheCoresNeverSleep) {
  EXPECT_THAT(test::Process({patient(), "hog", "busy"}).wait().err, HasSubstr("has been held"));
}

TEST(Inspect, AFiberThatBlocksInTheKernelIsNamedAndNotDisturbed) {
  const test::Outcome outcome = test::Process{{patient(), "block"}}.wait();
  EXPECT_THAT(outcome.err, HasSubstr("\"sleeper\", which is blocked in the kernel"));
  EXPECT_THAT(outcome.err, HasSubstr("at patient::sleep_in_the_kernel()"));
  EXPECT_EQ(outcome.out, "unslept seconds: 0\n");
}

TEST(Inspect, ADeadlockSaysWhoWaitsForWhom) {
  const test::Outcome outcome = test::Process{{patient(), "deadlock"}}.wait();
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, ContainsRegex("\"left\" waits for a Mutex at 0x[0-9a-f]+, held by "
                                         "fiber 4 \"right\""));
  EXPECT_THAT(outcome.err, HasSubstr("at patient::take_both"));
  EXPECT_THAT(test::Process({patient(), "future"}).wait().err, HasSubstr("waits for a Future"));
}

TEST(Inspect, WithoutLibdwAReportSaysWhyItHasNoBacktrace) {
  const test::TemporaryFolder folder;
  folder.write("libdw.so.1", "");
  const test::Outcome outcome =
      test::Process{{patient(), "deadlock"}, {"LD_LIBRARY_PATH=" + folder.path().string()}}.wait();
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("\"left\" waits for a Mutex"));
  EXPECT_THAT(outcome.err, HasSubstr("apt install libdw1"));
}

TEST(Inspect, AFailedServiceIsLoggedAndEndsEvenARuntimeThatCannotUnwind) {
  const test::Outcome outcome = test::Process{{patient(), "service"}}.wait();
  EXPECT_EQ(outcome.status, 128 + SIGABRT);
  EXPECT_THAT(outcome.err, HasSubstr("\"keeper\" failed, which stops the runtime: \"lost\""));
}

TEST(Inspect, AWaitThatAThreadOrADeadlineWillEndIsNoDeadlock) {
  Promise<int> promise;
  const std::jthread late{[&] {
    std::this_thread::sleep_for(300ms);
    promise.set_value(1);
  }};
  run({.cores = 2, .stall_threshold = 40ms}, [&] {
    EXPECT_EQ(promise.get_future().get(), 1);
    EXPECT_FALSE(with_timeout(200ms, [] { on_core(1, [] { Event{}.wait(); }); }));
  });
}

TEST(Inspect, ASimulatedDeadlockIsReportedAndUnwound) {
  const auto owned = std::make_shared<int>();
  const auto program = [&] { spawn({.name = "stuck"}, [owned] { Event{}.wait(); }).join(); };
  EXPECT_THAT([&] { run({.simulation_seed = 1}, program); },
              test::FailsWith(Errc::kMisuse, "\"stuck\" waits for an Event"));
  EXPECT_EQ(owned.use_count(), 1);
}

TEST(Inspect, ASignalDumpsEveryFiberAndTheProgramGoesOn) {
  test::Process process{{patient(), "idle"}};
  process.await_line("ready");
  process.signal(SIGQUIT);
  process.await_line("core 1 has");
  process.signal(SIGTERM);
  const test::Outcome outcome = process.wait();
  EXPECT_THAT(outcome.err, HasSubstr("\"reader\" (and 99 like it) waits for an Event"));
  EXPECT_THAT(outcome.err, HasSubstr("at patient::wait_for_news"));
  EXPECT_THAT(outcome.err, HasSubstr("stopped by SIGTERM"));
}

TEST(Inspect, AProgramCanAskForTheDumpAndNamesStayText) {
  run({.cores = 1}, [] {
    spawn({.name = "two\nlines"}, [] { sleep_for(1h); });
    yield();
    EXPECT_THAT(dump_fibers(), HasSubstr(R"("two\nlines" waits for the end of a sleep)"));
  });
}

std::string ask_gdb(std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), {"gdb", "-nx", "-batch", "-iex", "set debuginfod enabled off",
                                       "-x", test::source_path("tools/gdb/pippin.py")});
  const test::Outcome outcome = test::Process{arguments}.wait();
  return outcome.out + outcome.err;
}

void expect_fibers_in(const std::string& output) {
  EXPECT_THAT(output, ContainsRegex("0:102 +reader +waits for an Event"));
  EXPECT_THAT(output, HasSubstr("at patient::wait_for_news"));
  EXPECT_THAT(output, ContainsRegex("0:2 +main +is running"));
  EXPECT_THAT(output, HasSubstr("at patient::crash"));
}

TEST(Gdb, ShowsTheFibersOfALiveProgram) {
  expect_fibers_in(ask_gdb({"-ex", "run crash", "-ex", "pippin fibers", "-ex", "pippin bt 0:3",
                            "-ex", "pippin bt main", patient()}));
}

TEST(Gdb, ShowsTheFibersOfACoreFile) {
  if (test::kSanitized) GTEST_SKIP() << "a sanitizer's core file would be terabytes long";
  if (!test::contents_of("/proc/sys/kernel/core_pattern").starts_with("core")) {
    GTEST_SKIP() << "this machine sends core files elsewhere (kernel.core_pattern)";
  }
  const test::TemporaryFolder folder;
  test::Process{{"sh", "-c", R"(cd "$0" && ulimit -c unlimited && exec "$1" crash)", folder.path(),
                 patient()}}
      .wait();
  const std::filesystem::directory_iterator core{folder.path()};
  ASSERT_NE(core, std::filesystem::directory_iterator{});
  expect_fibers_in(ask_gdb({"-ex", "pippin bt", patient(), core->path()}));
  EXPECT_THAT(ask_gdb({"-ex", "pippin select reader", "-ex", "bt", patient(), core->path()}),
              ContainsRegex("#[0-9]+ .*patient::wait_for_news"));
}

}  // namespace
}  // namespace pippin::runtime
