// What a core does when it has no work.

#include <linux/io_uring.h>
#include <sys/syscall.h>

#include <algorithm>
#include <fstream>
#include <thread>

#include <gmock/gmock.h>

#include <pippin/pippin.h>

#include "runtime/api/polling_backoff.h"
#include "runtime/core.h"
#include "runtime/machine.h"
#include "tests/support/expect_error.h"

namespace pippin::runtime {
namespace {

using namespace std::chrono_literals;

/// What the kernel says of a ring like a core's. Nothing if it offers none.
std::optional<io_uring_params> ring_parameters() {
  io_uring_params parameters{};
  const FileDescriptor ring{static_cast<int>(::syscall(SYS_io_uring_setup, 512, &parameters))};
  return ring && probe_uring() == 0 ? std::optional{parameters} : std::nullopt;
}

/// The submission flags of this process's one ring.
std::atomic_ref<unsigned> flags_of_ring(const io_uring_params& parameters) {
  std::ifstream maps{"/proc/self/maps"};
  for (std::string line; std::getline(maps, line);) {
    if (!line.ends_with("[io_uring]") || line.find(" 00000000 ") == std::string::npos) continue;
    const std::uintptr_t start = std::stoul(line, nullptr, 16);
    return std::atomic_ref{*reinterpret_cast<unsigned*>(start + parameters.sq_off.flags)};
  }
  throw std::runtime_error{"no ring is mapped"};
}

std::uint64_t turns_during(Duration sleep) {
  const std::uint64_t before = Core::here().progress();
  sleep_for(sleep);
  return Core::here().progress() - before;
}

TEST(Idle, ACoreSleepsThoughTheKernelHasLeftItsTaskFlagSet) {
  const std::optional<io_uring_params> parameters = ring_parameters();
  if (!parameters) GTEST_SKIP() << "this kernel refuses io_uring";
  run({.cores = 1, .io = Io::kUring}, [&] {
    constexpr unsigned kTaskRun = 1U << 2;
    Core::here().reactor();
    sleep_for(1ms);
    flags_of_ring(*parameters) |= kTaskRun;
    EXPECT_LT(turns_during(200ms), 2'000U);  // One that spins makes hundreds of thousands.
  });
}

TEST(Idle, ACoreThatSharesItsCpuWithItsPeerStopsPolling) {
  const rpc::Method<int, int> echo{"echo"};
  std::vector<std::uint64_t> turns;
  std::jthread{[&] {
    pin_to_cpu(allowed_cpus().front());
    Promise<std::string> url;
    const EmbeddedRuntime server{{.cores = 1}};
    server.submit(0, [&] {
      const auto own = rpc::Server::listen(
          "tcp://127.0.0.1:0", rpc::Handlers{}.on(echo, [](int number) { return number; }));
      url.set_value(own.url());
      sleep_for(1h);
    });
    run({.cores = 1}, [&] {
      const auto client = rpc::Client::connect(url.get_future().get());
      for (int i = 0; i < 1'000; ++i) {
        const std::uint64_t before = Core::here().progress();
        EXPECT_EQ(*client.call(echo, i), i);
        turns.push_back(Core::here().progress() - before);
      }
    });
  }}.join();
  std::ranges::sort(turns);
  EXPECT_LT(turns.at(turns.size() / 2), 40U);  // A whole poll makes hundreds.
}

TEST(PollingBackoff, FutilePollsTakeAHundredthOfTheTimeAndOneSuccessEndsThePauses) {
  PollingBackoff backoff;
  Duration polled{};
  Time now{};
  for (; now < Time{1s}; now += 10us) {
    if (!backoff.allows_polling(now)) continue;
    polled += 50us;
    backoff.note_failure(now += 50us);
  }
  EXPECT_GT(polled, 5ms);
  EXPECT_LT(polled, 11ms);

  now += PollingBackoff::kLongestPause;
  backoff.note_success();
  backoff.note_failure(now);
  EXPECT_TRUE(backoff.allows_polling(now));
}

TEST(Idle, ABusyPollingCoreNeverSleeps) {
  for (const bool busy_poll : {false, true}) {
    std::atomic<Core*> core = nullptr;
    EmbeddedRuntime runtime{{.cores = 1, .busy_poll = busy_poll}};
    runtime.submit(0, [&] { core = &Core::here(); }).get();
    const std::uint64_t start = core.load()->progress();
    while (!core.load()->is_asleep() && core.load()->progress() < start + 100'000)
      std::this_thread::sleep_for(1ms);
    EXPECT_EQ(core.load()->progress() >= start + 100'000, busy_poll);
  }
}

TEST(Idle, ADeadlockIsFoundThoughTheCoresNeverSleep) {
  const auto program = [] {
    run({.cores = 2, .stall_threshold = 400ms, .busy_poll = true}, [] { Event{}.wait(); });
  };
  EXPECT_THAT(program, test::FailsWith(Errc::kMisuse, "deadlock"));
}

}  // namespace
}  // namespace pippin::runtime
