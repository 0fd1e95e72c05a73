#include <csignal>
#include <filesystem>
#include <latch>
#include <thread>

#include <gmock/gmock.h>

#include <pippin/pippin.h>

#include "runtime/machine.h"
#include "tests/support/expect_error.h"
#include "tests/support/fibers.h"

namespace pippin::runtime {
namespace {

using namespace std::chrono_literals;
using test::FailsWith;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

struct Shard {
  explicit Shard(std::atomic<int>* ended) : ended_at_home{ended} {}
  ~Shard() {
    sleep_for(1ms);
    *ended_at_home += home == this_core() ? 1 : 0;
  }

  std::atomic<int>* ended_at_home;
  unsigned home = this_core();
  int count = 0;
};

TEST(Shards, LiveOnTheirOwnCoresEvenWhenTheirOwnerIsUnwound) {
  std::atomic<int> ended = 0;
  run({.cores = 2}, [&] {
    Event ready;
    spawn([&] {
      const Sharded<Shard> shards{&ended};
      ++shards->count;
      EXPECT_EQ(shards.on(1, [](Shard& shard) { return shard.count += 5; }), 5);
      EXPECT_THAT(shards.on_each([](const Shard& shard) { return shard.count; }),
                  ElementsAre(1, 5));
      ready.set();
      sleep_for(1h);
    });
    ready.wait();
  });
  EXPECT_EQ(ended, 2);
}

class Doorbell final : public pippin::Service {
 public:
  explicit Doorbell(bool& stopped) : stopped_{stopped} {}

  bool poll() override {
    if (!pressed.exchange(false)) return false;
    rang.set();
    return true;
  }

  void stop() override {
    sleep_for(1ms);
    stopped_ = true;
  }

  std::atomic<bool> pressed = false;
  Event rang;

 private:
  bool& stopped_;
};

TEST(UserServices, ArePolledWokenByThreadsAndStopped) {
  bool stopped = false;
  run({.cores = 1}, [&] {
    auto& bell = start_service<Doorbell>(stopped);
    const std::jthread visitor{[&] {
      std::this_thread::sleep_for(600ms);  // Long enough to be taken for a deadlock.
      bell.pressed = true;
      bell.wake();
    }};
    bell.rang.wait();
  });
  EXPECT_TRUE(stopped);
}

TEST(UserServices, OneThatParksInItsPollStopsTheRuntimeWithAMessage) {
  struct Sleepy final : pippin::Service {
    bool poll() override { return sleep_for(1ms), true; }
  };
  const auto program = [] {
    start_service<Sleepy>();
    sleep_for(1h);
  };
  EXPECT_THAT([&] { run({.cores = 1}, program); }, FailsWith(Errc::kMisuse, "Service's poll"));
}

TEST(UserServices, OneThatSpawnsInEveryPollOutlivesItsFibers) {
  struct Spawner final : pippin::Service {
    explicit Spawner(int& at_the_end) : left{at_the_end} {}
    ~Spawner() override { left = running; }
    bool poll() override {
      ++running;
      spawn([this] { --running; });
      return true;
    }
    int running = 0;
    int& left;
  };
  int left = -1;
  run({.cores = 1}, [&] {
    start_service<Spawner>(left);
    sleep_for(1ms);
  });
  EXPECT_EQ(left, 0);
}

TEST(Stopping, AShieldedDestructorFinishesItsWorkHereAndOnOtherCores) {
  struct Flusher {
    ~Flusher() {
      const Shield shield;
      const auto flush = [this] { return sleep_for(1ms), ++flushed; };
      on_core(1, flush);
      FiberGroup group;
      group.spawn([&] {
        const Shield own;
        flush();
      });
    }
    int& flushed;
  };
  int flushed = 0;
  run({.cores = 2}, [&] {
    spawn([&] {
      const Flusher flusher{flushed};
      sleep_for(1h);
    });
    yield();
  });
  EXPECT_EQ(flushed, 2);
}

TEST(Unwinding, AGroupThatADestructorMakesIsNotCancelled) {
  struct Flusher {
    ~Flusher() {
      FiberGroup group;
      group.spawn([this] { sleep_for(1ms), flushed = true; });
    }
    bool& flushed;
  };
  bool flushed = false;
  const auto program = [&] {
    const Flusher flusher{flushed};
    throw std::runtime_error{"planted"};
  };
  EXPECT_THROW(run({.cores = 1}, program), std::runtime_error);
  EXPECT_TRUE(flushed);
}

TEST(Handles, OneFromAnEarlierRuntimeIsRefusedAndMayBeDropped) {
  Fiber<int> fiber;
  run({.cores = 1}, [&] { fiber = spawn([] { return 1; }); });
  run({.cores = 1}, [&] {
    EXPECT_THAT([&] { fiber.join(); }, FailsWith(Errc::kMisuse, "another core"));
    fiber = spawn([] { return 2; });
    EXPECT_EQ(fiber.join(), 2);
  });
}

TEST(Blocking, CallsRunAtOnceOnOtherThreadsThatAreNotPinned) {
  const std::vector<unsigned> cpus = allowed_cpus();
  run({.cores = 1}, [&] {
    std::latch all_inside{4};
    FiberGroup group;
    for (int i = 0; i < 4; ++i) {
      group.spawn([&] {
        EXPECT_EQ(run_blocking([&] { return all_inside.arrive_and_wait(), allowed_cpus(); }), cpus);
      });
    }
    group.join();
    EXPECT_THROW(run_blocking([] { throw std::range_error{"there"}; }), std::range_error);
  });
}

TEST(Blocking, ATimeOutDropsACallThatHasNotBegunAndWaitsForOneThatHas) {
  run({.cores = 1, .blocking_threads = 1}, [] {
    Promise<> begun;
    Promise<> release;
    bool ended = false;
    Fiber first = spawn([&, go = release.get_future()]() mutable {
      run_blocking([&] {
        begun.set_value();
        go.get();
        ended = true;
      });
    });
    begun.get_future().get();
    EXPECT_FALSE(with_timeout(5ms, [] { run_blocking([] { ADD_FAILURE() << "it ran"; }); }));
    first.cancel();
    EXPECT_FALSE(first.wait_for(5ms));
    release.set_value();
    first.join();
    EXPECT_TRUE(ended);
    EXPECT_EQ(start_blocking([] { return 3; }).get(), 3);
  });
}

TEST(Embedding, ThreadsHandWorkToTheCoresUntilItStops) {
  EmbeddedRuntime runtime{{.cores = 2}};
  std::atomic<unsigned> sum = 0;
  {
    std::vector<std::jthread> threads;
    for (unsigned core = 0; core < 2; ++core) {
      threads.emplace_back([&, core] {
        for (int i = 0; i < 100; ++i) sum += runtime.submit(core, [] { return this_core(); }).get();
      });
    }
  }
  EXPECT_EQ(sum, 100U);
  Future<> endless = runtime.submit(1, [] { sleep_for(1h); });
  EXPECT_THAT([&] { runtime.submit(2, [] {}); }, FailsWith(Errc::kInvalidArgument, "no core 2"));
  EXPECT_THAT([&] { runtime.submit(0, [&] { runtime.stop(); }).get(); },
              FailsWith(Errc::kMisuse, "its own fiber"));
  runtime.stop();
  EXPECT_THAT([&] { endless.get(); }, FailsWith(Errc::kCancelled, "stopped"));
  EXPECT_THAT([&] { runtime.submit(0, [] {}).get(); }, FailsWith(Errc::kCancelled, "stopped"));
  EXPECT_THAT([] { EmbeddedRuntime{{.cores = 9'999}}; }, FailsWith(Errc::kInvalidArgument, "9999"));
}

TEST(Embedding, ManyRuntimesInARowLeaveNoDescriptorBehind) {
  const auto open_files = [] {
    return std::ranges::distance(std::filesystem::directory_iterator{"/proc/self/fd"});
  };
  const auto before = open_files();
  for (int i = 0; i < 30; ++i) {
    run({.cores = 2, .stop_on_signal = true}, [] {
      on_each_core([] { spawn([] { net::Listener::bind("0").accept(); }); });
      run_blocking([] {});
    });
  }
  EXPECT_EQ(open_files(), before);
}

TEST(SignalEvents, WakeASleepingCoreAndGiveTheHandlerBack) {
  run({.cores = 1}, [] {
    Signals signals{SIGUSR1, SIGHUP};
    EXPECT_EQ(signals.wait_for(1ms), std::nullopt);
    const std::jthread sender{[] {
      std::this_thread::sleep_for(20ms);
      ::kill(::getpid(), SIGHUP);
    }};
    EXPECT_EQ(signals.wait(), SIGHUP);
    ::kill(::getpid(), SIGUSR1);
    const Event never;
    EXPECT_EQ(wait_any(never, signals), 1U);
    EXPECT_EQ(signals.wait(), SIGUSR1);
    EXPECT_THAT([] { Signals{SIGKILL}; }, FailsWith(Errc::kInvalidArgument, "signal 9"));
  });
  EXPECT_EQ(std::signal(SIGUSR1, SIG_DFL), SIG_DFL);
}

TEST(Simulate, FindsARaceAndNamesASeedThatReplaysIt) {
  const auto racy = [] {
    int balance = 0;
    const auto deposit = [&] {
      const int seen = balance;
      yield();
      balance = seen + 1;
    };
    Fiber first = spawn(deposit);
    for (int i = 0; i < 4; ++i) yield();  // Mostly enough for the first to finish.
    deposit();
    first.join();
    if (balance != 2) throw std::logic_error{"a deposit was lost"};
  };
  run({.simulation_seed = 1}, racy);
  const auto failure = [&] {
    try {
      simulate({}, racy);
    } catch (const std::runtime_error& error) {
      return std::string{error.what()};
    }
    return std::string{};
  };
  EXPECT_THAT(failure(), testing::ContainsRegex("PIPPIN_SEED=[0-9]+.: a deposit was lost"));
  EXPECT_EQ(failure(), failure());
}

TEST(Simulate, ReportsAFailedCheckAnEndlessRunAndSockets) {
  const auto fails_with = [](const char* text) {
    return ThrowsMessage<std::runtime_error>(HasSubstr(text));
  };
  EXPECT_THAT([] { simulate({.has_failed = [] { return true; }}, [] {}); }, fails_with("a check"));
  EXPECT_THAT([] { simulate({}, [] { sleep_for(2h); }); }, fails_with("time_limit"));
  EXPECT_THAT([] { simulate({}, [] { net::Listener::bind("0"); }); }, fails_with("no sockets"));
}

TEST(TimeOptions, OfTheLongestTimeDoNotOverflow) {
  constexpr auto kLongest = std::chrono::milliseconds::max();
  EXPECT_NO_THROW(simulate({.seeds = 1, .time_limit = kLongest}, [] { sleep_for(2h); }));
  EXPECT_THAT([&] { run({.cores = 1, .stall_threshold = kLongest}, [] {}); },
              FailsWith(Errc::kInvalidArgument, "stall_threshold"));
}

}  // namespace
}  // namespace pippin::runtime
