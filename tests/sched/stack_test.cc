#include <array>
#include <csignal>

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <pippin/pippin.h>

#include "sched/scheduler.h"
#include "tests/support/expect_error.h"
#include "tests/support/usage.h"

namespace pippin::sched {
namespace {

constexpr const char* kNamesTheFiber = "\"deep diver\" overflowed its stack of 128 KiB";

/// Runs `body` on a stack that is not the lowest of its slab, which always has a guard.
void dive(Guards guards, void (*body)()) {
  Scheduler scheduler{machine_time(), {.guards = guards}};
  const Scheduler::Activation activation{scheduler};
  FiberSet family;
  for (int i = 0; i < 3; ++i) scheduler.spawn(family, {}, [] {});
  scheduler.spawn(family, {}, [body] {
    set_fiber_name("deep diver");
    body();
  });
  while (scheduler.run_turn(scheduler.now())) {
  }
}

/// Recurses until `margin` bytes of the stack are left, then calls `at_the_end`.
[[gnu::noinline]] void descend(std::ptrdiff_t margin, void (*at_the_end)()) {
  volatile char frame = 0;
  const auto* const here = static_cast<const std::byte*>(__builtin_frame_address(0));
  if (here - Scheduler::here().current().stack.bottom > margin) {
    descend(margin, at_the_end);
  } else {
    at_the_end();
  }
  frame = static_cast<char>(frame + 1);
}

template <std::size_t kSize>
[[gnu::noinline]] void use_large_frame() {
  std::array<volatile char, kSize> frame;
  frame[0] = 1;
  asm volatile("" : : "r"(&frame) : "memory");  // Or Clang keeps only the bytes that are used.
  yield();
  frame[1] = frame[0];
}

void expect_overflow(void (*body)()) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_DEATH(dive(Guards::kWherePossible, body), kNamesTheFiber);
  EXPECT_DEATH(dive(Guards::kCanariesOnly, body), kNamesTheFiber);
}

TEST(Stacks, EndlessRecursionNamesTheFiber) {
  expect_overflow([] { descend(PTRDIFF_MIN, nullptr); });
}

TEST(Stacks, RecursingJustPastTheEndAndReturningNamesTheFiber) {
  expect_overflow([] { descend(-512, [] {}); });
}

TEST(Stacks, OneFrameLargerThanAPageOrThanTheGuardNamesTheFiber) {
  expect_overflow([] { descend(2 * kKiB, use_large_frame<16 * kKiB>); });
  expect_overflow(use_large_frame<300 * kKiB>);
}

TEST(Stacks, LoggingNearTheEndNamesTheFiber) {
  expect_overflow([] { descend(200, [] { fmt::print(stderr, "{:>900}\n", 1.5); }); });
}

TEST(Stacks, CanBeUsedToTheirStatedSize) {
  static int reached = 0;
  for (const Guards guards : {Guards::kWherePossible, Guards::kCanariesOnly}) {
    dive(guards, [] {
      const Stack& stack = Scheduler::here().current().stack;
      EXPECT_GE(stack.top - stack.bottom, 128 * kKiB);
      descend(8 * kKiB, [] { ++reached; });
    });
  }
  EXPECT_EQ(reached, 2);
}

TEST(Stacks, AnotherFaultIsNotCalledAnOverflow) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_DEATH(dive(Guards::kWherePossible, [] { std::raise(SIGSEGV); }),
               testing::Not(testing::HasSubstr("overflowed")));
}

TEST(Stacks, ASizeOutOfRangeIsRefused) {
  EXPECT_THAT([] { run({.stack_size = 100}, [] {}); },
              test::FailsWith(Errc::kInvalidArgument, "stack_size from 32 KiB to 64 MiB"));
}

// More than the 32,754 that the default vm.max_map_count could guard with mprotect.
TEST(Stacks, AHundredThousandFibersCanParkAtOnce) {
  const int count = test::kSanitized ? 40'000 : 100'000;
  int parked = 0;
  run({.cores = 1}, [&] {
    const std::uint64_t before = test::thread_status("VmRSS:") + test::thread_status("VmPTE:");
    for (int i = 0; i < count; ++i) {
      pippin::spawn([&] {
        ++parked;
        sleep_for(Duration::max());
      });
    }
    yield();
    const std::uint64_t after = test::thread_status("VmRSS:") + test::thread_status("VmPTE:");
    fmt::print("{:.2f} KiB each\n", static_cast<double>(after - before) / count);
  });
  EXPECT_EQ(parked, count);
}

}  // namespace
}  // namespace pippin::sched
