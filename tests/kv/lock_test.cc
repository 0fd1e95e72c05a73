#include <csignal>

#include <gmock/gmock.h>

#include <pippin/pippin.h>

#include "rdma/open/scoped_connection.h"
#include "runtime/simulation.h"
#include "tests/support/expect_error.h"
#include "tests/support/memory_node.h"
#include "tests/support/stepper.h"
#include "tests/support/temporary_folder.h"

namespace pippin::kv {
namespace {

using namespace std::chrono_literals;
using test::FailsWith;

void simulated(unsigned cores, FunctionRef<void()> main) {
  run({.cores = cores, .simulation_seed = 1}, main);
}

void pause_core(unsigned index, Duration duration) {
  const runtime::Core& core = runtime::Core::here().runtime().core(index);
  runtime::Simulation::of_thread()->processor_of(core).suspend_until(Clock::now() + duration);
}

TEST(LocksOnAnEmbeddedNode, HaveTheMemoryThatIsAskedFor) {
  run({.cores = 1}, [] {
    const auto lock_on = [](std::uint64_t memory) {
      return Locks::open("shm://", {.memory = memory, .names = 100'000}).lock("a").is_valid();
    };
    EXPECT_TRUE(lock_on(16 << 20));
    EXPECT_THAT([&] { lock_on(1 << 20); }, FailsWith(Errc::kFull, "room"));
  });
}

TEST(LocksOnFabric, GuardACounterAcrossCoresWithRisingTokens) {
  const test::MemoryNode node;
  const int turns = test::scaled(50);
  run({.cores = 2}, [&] {
    const auto locks = Locks::open(node.url(), {.lease = 1min});
    const auto memory = rdma::RemoteMemory::open(node.url());
    const rdma::RemoteAddress place = memory.area("counter", 16).start;
    on_each_core([&] {
      FiberGroup group;
      for (int i = 0; i < 8; ++i) {
        group.spawn([&] {
          for (int turn = 0; turn < turns; ++turn) {
            const Lease lease = locks.lock("counter");
            EXPECT_GT(lease.token(), memory.read_word(place + 8));
            const std::array next{memory.read_word(place) + 1, lease.token()};
            memory.write(place, std::as_bytes(std::span{next}));
          }
        });
      }
      group.join();
    });
    EXPECT_EQ(memory.read_word(place), 16U * turns);
  });
}

TEST(LocksOnFabric, AKilledHolderFreesItsLock) {
  const test::MemoryNode node;
  test::Process holder{
      test::pippin_command({"bench", "lock", "--fabric", node.url(), "--names", "1", "--readers",
                            "0", "--clients", "3", "--hold", "1h"})};
  run({.cores = 1}, [&] {
    const auto locks = Locks::open(node.url(), {.table = "bench"});
    ASSERT_TRUE(with_timeout(100s, [&] {
      while (locks.try_lock("0")) sleep_for(20ms);
    }));
    holder.signal(SIGKILL);
    EXPECT_TRUE(locks.try_lock("0", 100s));
  });
}

TEST(LocksOnFabric, HaveRisingTokensAcrossACrashAndWaitOutItsLeases) {
  const test::TemporaryFolder folder;
  std::uint64_t token = 0;
  for (int life = 0; life < 4; ++life) {
    const std::vector<std::string> flags{"--data-dir", folder.path()};
    test::MemoryNode node{"64MiB", std::vector(flags.begin(), flags.begin() + (life < 2 ? 0 : 2))};
    run({.cores = 1}, [&] {
      const Locks locks = Locks::open(node.url(), {.lease = 200ms});
      const auto connection = rdma::ScopedConnection{node.url(), {}};
      EXPECT_GE(connection->membership().since_crash, 200ms);
      EXPECT_EQ(connection->membership().since_crash != Duration::max(), life == 3);
      const std::uint64_t next = locks.lock("name").token();
      EXPECT_GT(next, std::exchange(token, next));
    });
  }
}

TEST(OnANodeThatRestarts, LocksConnectAgainAndRemoteMemoryOnlyToTheSameMemory) {
  const test::TemporaryFolder folder;
  const std::string url = "shm://restarts-" + std::to_string(getpid());
  std::optional<test::Process> node;
  const auto start = [&] {
    node.emplace(test::pippin_command(
        {"memnode", "--listen", url, "--memory", "64MiB", "--data-dir", folder.path()}));
    node->await_line("serving ");
  };
  const auto end_by = [&](int signal) {
    node->signal(signal);
    node->wait();
  };
  start();
  run({.cores = 1}, [&] {
    const Locks locks = Locks::open(url, {.lease = 1s});
    const auto memory = rdma::RemoteMemory::open(url);
    const rdma::RemoteAddress word = memory.area("word", 8).start;
    memory.fetch_and_add(word, 7);
    const Lease first = locks.lock("a");

    run_blocking([&] { end_by(SIGTERM); });
    while (first.is_valid()) sleep_for(1ms);
    sleep_for(100ms);
    EXPECT_THAT([&] { return locks.try_lock("a"); }, FailsWith(Errc::kConnectionLost, url));
    EXPECT_THAT([&] { memory.read_word(word); }, FailsWith(Errc::kConnectionLost, url));
    run_blocking(start);
    sleep_for(300ms);  // Until then, callers get the error of the last try to connect.
    EXPECT_EQ(memory.read_word(word), 7U);
    const Lease second = locks.lock("a");
    EXPECT_GT(second.token(), first.token());

    run_blocking([&] { end_by(SIGKILL); });
    const Time crashed = Clock::now();
    run_blocking(start);
    while (second.is_valid()) sleep_for(1ms);
    EXPECT_GT(locks.lock("a").token(), second.token());
    EXPECT_GE(Clock::now() - crashed, 1s);
    EXPECT_THAT([&] { memory.read_word(word); }, FailsWith(Errc::kConnectionLost, "its memory"));
  });
}

TEST(Locking, ReadersShareAndNamesAreApart) {
  simulated(1, [] {
    const auto locks = Locks::open("sim://");
    Lease reader = locks.lock_shared("a");
    EXPECT_TRUE(locks.try_lock_shared("a"));
    EXPECT_TRUE(locks.try_lock("b"));
    EXPECT_FALSE(locks.try_lock("a"));
    EXPECT_FALSE(locks.try_lock("a", 1min));
    EXPECT_TRUE(reader.unlock());
    EXPECT_FALSE(reader.is_valid());
    const Lease writer = locks.lock("a");
    EXPECT_FALSE(with_timeout(1min, [&] { return locks.lock_shared("a"); }));
    EXPECT_TRUE(writer.is_valid());
  });
}

TEST(Locking, AHolderThatStallsLosesItsLeaseToCallersOfAnyPatience) {
  for (const Duration timeout : {Duration{0}, Duration{5ms}, Duration{1h}}) {
    simulated(2, [&] {
      const auto locks = Locks::open("sim://", {.lease = 100ms});
      std::optional<Lease> old = on_core(1, [&] { return locks.lock("a"); });
      const std::uint64_t old_token = on_core(1, [&] { return old->token(); });
      pause_core(1, 1s);
      const Time start = Clock::now();
      std::optional<Lease> next;
      for (; !next; sleep_for(1ms)) {
        next = timeout == 0s ? locks.try_lock("a") : locks.try_lock("a", timeout);
      }
      EXPECT_GE(Clock::now() - start, 100ms);
      EXPECT_LT(Clock::now() - start, 130ms);
      EXPECT_GT(next->token(), old_token);
      EXPECT_FALSE(on_core(1, [&] { return std::exchange(old, {})->unlock(); }));
      EXPECT_FALSE(locks.try_lock("a"));
    });
  }
}

TEST(Locking, ALeaseIsRenewedThoughTheRunQueueTakesLongerThanItLasts) {
  test::Stepper stepper{1, 0};
  stepper.run([&] {
    const auto locks = Locks::open("shm://", {.lease = 10ms});
    Lease lease = locks.lock("a");
    FiberGroup crowd;
    for (int i = 0; i < 10'000; ++i) {
      crowd.spawn([&] {
        for (int turn = 0; turn < 20; ++turn, yield()) stepper.spend(2us);
      });
    }
    crowd.join();
    EXPECT_TRUE(lease.unlock());
  });
}

TEST(Locking, TryingAgainAndAgainDoesNotLengthenTheLine) {
  simulated(1, [] {
    const auto locks = Locks::open("sim://");
    Lease holder = locks.lock("a");
    Fiber head = spawn([&] { return locks.lock("a").token(); });
    sleep_for(1ms);
    for (int i = 0; i < 1000; ++i) EXPECT_FALSE(locks.try_lock("a", 1ms));
    EXPECT_LT(sched::Scheduler::here().counters().alive, 10U);
    holder.unlock();
    EXPECT_GT(head.join(), 0U);
    EXPECT_TRUE(locks.try_lock("a", 1ms));
  });
}

TEST(Locking, AHotLockGoesFromWriterToWriterWithoutTheNode) {
  simulated(8, [] {
    const auto locks = Locks::open("sim://", {.lease = 10ms});
    std::vector<std::uint64_t> tokens;
    const Time start = Clock::now();
    on_each_core([&] {
      while (tokens.size() < 20'000) {
        const Lease lease = locks.lock("a");
        EXPECT_TRUE(lease.is_valid());
        tokens.push_back(lease.token());
      }
    });
    EXPECT_EQ(std::ranges::adjacent_find(tokens, std::greater_equal{}), tokens.end());
    // In simulated time, a message takes 1.6 µs and a round trip 2.7.
    EXPECT_LT((Clock::now() - start) / tokens.size(), 2'700ns);
    EXPECT_TRUE(locks.try_lock("a", 1ms));
  });
}

TEST(Locking, ReusesTheEntriesOfIdleNamesAndKeepsTheirTokensRising) {
  simulated(1, [] {
    const auto locks = Locks::open("sim://node", {.names = 16});
    const Lease kept = locks.lock("kept");
    std::uint64_t newest = 0;
    for (int round = 0; round < 20; ++round) {
      for (int i = 0; i < 50; ++i) {
        Lease lease = locks.lock("recurring");
        EXPECT_GT(lease.token(), std::exchange(newest, lease.token()));
        lease.unlock();
      }
      for (int i = 0; i < 200; ++i) locks.lock(std::to_string(round * 200 + i)).unlock();
    }
    EXPECT_TRUE(kept.is_valid());
    EXPECT_FALSE(locks.try_lock("kept"));
  });
}

TEST(Locking, HoldsAsManyNamesAtOnceAsTheTableWasMadeFor) {
  simulated(1, [] {
    const auto locks = Locks::open("sim://node", {.lease = 1min, .names = 2'000});
    std::vector<Lease> held;
    while (held.size() < 2'000) held.push_back(locks.try_lock(std::to_string(held.size())).value());
    EXPECT_TRUE(std::ranges::all_of(held, &Lease::is_valid));
  });
}

TEST(Locking, MistakesAreNamed) {
  simulated(2, [] {
    const auto locks = Locks::open("sim://node", {.names = 2});
    EXPECT_THAT([] { Locks::open("sim://node", {.lease = 1s}); },
                FailsWith(Errc::kIncompatible, "lease of 5000 ms"));
    EXPECT_THAT([] { Locks::open("sim://node", {.lease = 1ms}); },
                FailsWith(Errc::kInvalidArgument, "10 ms"));
    const Lease lease = locks.lock("first");
    EXPECT_THAT([&] { on_core(1, [&] { lease.is_valid(); }); },
                FailsWith(Errc::kMisuse, "a Lease of core 0"));
    const auto use_many = [&] {
      std::vector<Lease> held;
      while (held.size() < 4) held.push_back(locks.lock(std::to_string(held.size())));
    };
    EXPECT_THAT(use_many, FailsWith(Errc::kFull, "made for 2 names"));
  });
}

}  // namespace
}  // namespace pippin::kv
