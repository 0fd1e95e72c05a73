#include <gmock/gmock.h>

#include <pippin/pippin.h>

#include "tests/support/expect_error.h"
#include "tests/support/stepper.h"

namespace pippin::kv {
namespace {

using namespace std::chrono_literals;
using test::FailsWith;

const Options kTiny{.memory = 2 * kMiB, .reclaim_timeout = 2s};

/// Puts values until the node is full, and returns how many.
int fill(const Store& store, const std::string& value) {
  int stored = 0;
  const auto put_all = [&] {
    for (; stored < 100'000; ++stored) store.put(std::to_string(stored), value);
  };
  EXPECT_THAT(put_all,
              FailsWith(Errc::kFull, format_size(store.description().memory) + " has no room"));
  return stored;
}

TEST(Reclamation, LetsUpdatesWriteManyTimesTheNodesSize) {
  test::Stepper{2, 0}.run([] {
    const Store store = Store::open("shm://", kTiny);
    on_each_core([&] {
      FiberGroup clients;
      for (int client = 0; client < 20; ++client) {
        clients.spawn([&, client] {
          for (int i = 0; i < 2'000; ++i) {
            const std::string key = std::to_string((i + client) % 100);
            const std::string value(400 + i % 7 * 100, key.back());
            store.put(key, value);
            ASSERT_EQ(store.get(key)->back(), key.back());
          }
        });
      }
      clients.join();
    });
  });
}

TEST(Reclamation, LetsOneCoreFillWhatAnotherErases) {
  test::Stepper{2, 0}.run([] {
    const Store store = Store::open("shm://", kTiny);
    for (const std::size_t size : {10'000, 1'000, 100}) {
      const int count = static_cast<int>(200 * kKiB / size);
      for (int round = 0; round < 30; ++round) {
        for (int i = 0; i < count; ++i) store.put(std::to_string(i), std::string(size, 'v'));
        on_core(1, [&] {
          for (int i = 0; i < count; ++i) ASSERT_TRUE(store.erase(std::to_string(i)));
        });
      }
    }
  });
}

TEST(Reclamation, NeverReusesARecordThatAStalledReaderHasFound) {
  test::Stepper stepper{2, 0};
  stepper.run([&] {
    const Store store = Store::open("shm://", kTiny);
    for (int steps = 1; steps <= 5; ++steps) {
      on_core(1, [&] { store.put("key", "value"); });
      stepper.pause(1, steps);
      Fiber reader = spawn([&] { on_core(1, [&] { EXPECT_EQ(store.get("key"), "value"); }); });
      sleep_for(20us);
      store.put("key", "value");
      for (int i = 0; i < 100; ++i, sleep_for(100us)) store.put(std::to_string(i), "other");
      stepper.resume(1);
      reader.join();
    }
  });
}

TEST(Reclamation, MakesWritersWaitForAStalledCoreAndAtLastNamesIt) {
  test::Stepper stepper{2, 0};
  stepper.run([&] {
    const Store store = Store::open("shm://", kTiny);
    const auto churn = [&] {
      for (int i = 0; i < 5'000; ++i) store.put("key", std::string(1'000, 'v'));
    };
    on_core(1, [&] { store.get("key"); });
    stepper.pause(1);
    const Time start = Clock::now();
    EXPECT_THAT(churn, FailsWith(Errc::kTimedOut, "process " + std::to_string(::getpid())));
    EXPECT_GE(Clock::now() - start, 2s);
    stepper.resume(1);
    churn();

    sleep_for(1s);  // By now core 1 has withdrawn, and holds nobody up.
    stepper.pause(1);
    churn();
    stepper.resume(1);
  });
}

TEST(Reclamation, WritersOfOneKeyDoNotEachWaitOutAStalledCore) {
  test::Stepper stepper{2, 0};
  stepper.run([&] {
    const Store store = Store::open("shm://", kTiny);
    on_core(1, [&] { store.get("key"); });
    stepper.pause(1);
    const Time start = Clock::now();
    const auto churn = [&] {
      for (;;) store.put("key", std::string(1'000, 'v'));
    };
    FiberGroup writers;
    for (int i = 0; i < 10; ++i) {
      writers.spawn([&] { EXPECT_THAT(churn, FailsWith(Errc::kTimedOut, "has not moved on")); });
    }
    writers.join();
    EXPECT_LT(Clock::now() - start, 3s);
    stepper.resume(1);
  });
}

TEST(Reclamation, ManyFibersThatWaitForMemoryLeaveTheCoreToOthers) {
  test::Stepper stepper{2, 0};
  stepper.run([&] {
    const Store store = Store::open("shm://", kTiny);
    on_core(1, [&] { store.get("key"); });
    stepper.pause(1);
    FiberGroup writers;
    for (int i = 0; i < 2'000; ++i) {
      writers.spawn([&, key = std::to_string(i)] {
        for (int round = 0; round < 20; ++round) store.put(key, std::string(200, 'v'));
      });
    }
    sleep_for(500ms);
    const auto& counters = sched::Scheduler::here().counters();
    const std::uint64_t before = counters.switches;
    sleep_for(1s);
    EXPECT_GT(counters.alive, 1'000);
    EXPECT_LT(counters.switches - before, 20'000);
    stepper.resume(1);
    writers.join();
  });
}

/// How far the heap grows with 4,000 runnable fibers, half of which overwrite 2 MB of values while
/// the other half do `work`.
std::uint64_t heap_under_many_fibers(FunctionRef<void(const Store&, const std::string&)> work) {
  std::uint64_t heap_bytes = 0;
  test::Stepper stepper{1, 0};
  stepper.run([&] {
    const Store store = Store::open("shm://", {.memory = 512 * kMiB, .index = "tree"});
    const std::string value(1'000, 'v');
    for (int i = 0; i < 4'000; ++i) store.put(std::to_string(i), "");
    FiberGroup crowd;
    for (int i = 0; i < 4'000; ++i) {
      crowd.spawn([&, writes = i % 2 == 0, key = std::to_string(i)] {
        for (int round = 0; round < 150; ++round, stepper.spend(1us)) {
          writes ? store.put(key, value) : work(store, key);
        }
      });
    }
    crowd.join();
    heap_bytes = store.statistics().heap_bytes;
  });
  return heap_bytes;
}

TEST(Reclamation, KeepsUpWithManyFibers) {
  EXPECT_LT(heap_under_many_fibers([](auto& store, auto& key) { store.get(key); }), 10 * kMiB);
}

TEST(Reclamation, KeepsUpWithManyFibersThatScan) {
  const auto scan = [](const Store& store, const std::string& key) {
    store.scan({.from = key, .limit = 1}, [](auto, auto) { return true; });
  };
  EXPECT_LT(heap_under_many_fibers(scan), 10 * kMiB);
}

TEST(Reclamation, KeepsUpWithManyFibersThatTransact) {
  const auto transact = [](const Store& store, const std::string& key) {
    store.transact([&](Transaction& transaction) { transaction.put(key, "v"); });
  };
  EXPECT_LT(heap_under_many_fibers(transact), 10 * kMiB);
}

TEST(Reclamation, KeepsUpWithManyFibersWhoseKeysAreSwept) {
  int next = 0;
  const auto leave_to_expire = [&](const Store& store, const std::string&) {
    store.put("brief" + std::to_string(next++ % 5'000), "v", 1ms);
  };
  EXPECT_LT(heap_under_many_fibers(leave_to_expire), 10 * kMiB);
}

TEST(Reclamation, ACollectionDoesNotQueueBehindManyFibers) {
  test::Stepper stepper{1, 0};
  stepper.run([&] {
    const Store store = Store::open("shm://", {.memory = 512 * kMiB, .index = "tree"});
    for (int i = 0; i < 50'000; ++i) store.put(std::to_string(i), "value");
    bool is_compact = false;
    int most_turns = 0;
    FiberGroup crowd;
    for (int i = 0; i < 4'000; ++i) {
      crowd.spawn([&] {
        int turns = 0;
        while (!is_compact) {
          for (int read = 0; read < 20; ++read, stepper.spend(2us)) store.get("1");
          most_turns = std::max(most_turns, ++turns);
        }
      });
    }
    store.compact();
    is_compact = true;
    crowd.join();
    EXPECT_LE(most_turns, 8);
  });
}

TEST(Reclamation, ReusesALargeRecordThatIsOverwrittenOnlyNowAndThen) {
  test::Stepper{1, 0}.run([] {
    const Store store = Store::open("shm://", {.memory = 512 * kMiB});
    for (int i = 0; i < 300; ++i, sleep_for(10ms)) store.put("key", std::string(20 * kKiB, 'v'));
    EXPECT_LT(store.statistics().heap_bytes, 200 * kKiB);
  });
}

TEST(Blocks, StartSmallSoThatBriefClientsDoNotUseUpTheNode) {
  run({.simulation_seed = 1}, [] {
    std::uint64_t taken = 0;
    for (int i = 0; i < 20; ++i) {
      const Store store = Store::open("sim://node", {.memory = 512 * kMiB});
      store.put(std::to_string(i), std::string(100 + 16 * i, 'v'));
      taken += store.statistics().heap_bytes;
    }
    EXPECT_LT(taken, kMiB);
  });
}

TEST(AFullNode, LetsManyWritersShareTheFewRecordsThatAreFree) {
  test::Stepper{1, 0}.run([] {
    const Store store = Store::open("shm://", kTiny);
    const std::string large(5'000, 'v');
    fill(store, large);
    for (int i = 0; i < 3; ++i) store.erase(std::to_string(i));
    FiberGroup writers;
    for (int key = 10; key < 30; ++key) {
      writers.spawn([&, key] {
        for (int i = 0; i < 10; ++i) EXPECT_TRUE(store.update(std::to_string(key), large));
      });
    }
    writers.join();
  });
}

TEST(Collection, LetsOneSizeFillWhatAnotherLeftInSplinters) {
  for (const char* const index : {"hash", "tree"}) {
    test::Stepper{1, 0}.run([&] {
      const Store store = Store::open("shm://", {.memory = 2 * kMiB, .index = index});
      const int small = fill(store, std::string(100, 'v'));
      for (int key = 0; key < small; ++key) {
        if (key % 10 != 0) store.erase(std::to_string(key));
      }
      store.put("large", std::string(300 * kKiB, 'v'));
      for (int key = 0; key < 150; ++key)
        store.put("medium" + std::to_string(key), std::string(4'000, 'v'));
      for (int key = 0; key < small; key += 10)
        ASSERT_EQ(store.get(std::to_string(key)), std::string(100, 'v'));
      EXPECT_GT(store.statistics().bytes_moved, 0U);
    });
  }
}

TEST(Collection, LetsAWriterThatNeedsItGoOnMeanwhile) {
  for (const bool evicts : {false, true}) {
    run({.simulation_seed = 1}, [&] {
      constexpr int kKeys = 180'000;
      const Store store = Store::open("sim://node", {.memory = 32 * kMiB, .evict = evicts});
      Pipeline pipeline;
      for (int key = 0; key < kKeys; ++key)
        pipeline.put(std::to_string(key), std::string(100, 'v'));
      for (int key = 0; key < kKeys; key += 2) pipeline.erase(std::to_string(key));
      store.run(pipeline);

      // A put that waited for room would see the whole of a compaction, which moves megabytes.
      std::uint64_t most_moved = 0;
      for (int key = 0; key < 5'000; ++key) {
        const std::uint64_t before = store.statistics().bytes_moved;
        store.put("large" + std::to_string(key), std::string(2'000, 'v'));
        most_moved = std::max(most_moved, store.statistics().bytes_moved - before);
      }
      EXPECT_GT(store.statistics().bytes_moved, 4 * most_moved);
    });
  }
}

TEST(AFullNode, GivesAnyValueUpToAnEighthOfItANewExpiry) {
  for (const std::size_t size : {20'000U, 100'000U, 240'000U}) {
    run({.simulation_seed = 1}, [&] {
      const Store store = Store::open("sim://", kTiny);
      store.put("large", std::string(size, 'v'));
      for (int round = 0; round < 4; ++round) {
        fill(store, std::string(500, 'v'));
        ASSERT_TRUE(store.expire("large", 1h));
      }
    });
  }
}

TEST(AFullNode, ThatHadHeadroomStillHasItsReserve) {
  run({.simulation_seed = 1}, [] {
    const Store store = Store::open("sim://", {.memory = 32 * kMiB});
    store.put("large", std::string(2 * kMiB, 'v'));
    for (int round = 0; round < 3; ++round) {
      const int stored = fill(store, std::string(5'000, 'v'));
      ASSERT_TRUE(store.expire("large", 1h));
      for (int key = 0; key < stored; key += 4) store.erase(std::to_string(key));
    }
  });
}

TEST(Collection, LetsATransactionUseTheHeadroom) {
  run({.simulation_seed = 1}, [] {
    const Store store = Store::open("sim://", {.memory = 32 * kMiB});
    const std::string value(20'000, 'v');
    fill(store, value);
    for (int key = 0; key < 45; ++key) store.erase(std::to_string(key));  // Less than the headroom.
    store.compact();
    store.transact([&](Transaction& transaction) {
      for (const char* const key : {"a", "b", "c"}) transaction.put(key, value + value);
    });
    EXPECT_TRUE(store.get("c"));
  });
}

TEST(AFullNode, KeepsNoRoomForALargeValueThatIsGone) {
  run({.simulation_seed = 1}, [&] {
    const Store store = Store::open("sim://", kTiny);
    store.put("large", std::string(240'000, 'v'));
    store.erase("large");
    EXPECT_GT(fill(store, std::string(2'000, 'v')), 880);
  });
}

TEST(AFullNode, RefusesInTheEndWhateverIsLeftAndThenErasesEveryKey) {
  for (std::uint64_t seed = 1; seed <= 12; ++seed) {
    run({.simulation_seed = seed}, [&] {
      const Store store =
          Store::open("sim://", {.memory = kMiB, .index = seed % 3 == 0 ? "hash" : "tree"});
      const auto key = [seed](std::uint64_t number) {
        return std::to_string(Random{seed << 32 | number}.next());
      };
      std::uint64_t stored = 0;
      const auto put_all = [&] {
        for (;; ++stored) store.put(key(stored), std::string(seed * 9, 'v'));
      };
      EXPECT_THAT(put_all, FailsWith(Errc::kFull, "has no room"));
      while (stored != 0) ASSERT_TRUE(store.erase(key(--stored)));
    });
  }
}

TEST(Collection, MakesRoomForSeveralLargeChunksThatAreNeededAtOnce) {
  for (std::uint64_t seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    test::Stepper{1, seed}.run([] {
      const Store store = Store::open("shm://", kTiny);
      const int stored = fill(store, std::string(200, 'v'));
      for (int key = 0; key < stored; key += 5) store.erase(std::to_string(key));
      store.transact([](Transaction& transaction) {
        for (const char* const key : {"a", "b", "c"})
          transaction.put(key, std::string(20'000, 'v'));
      });
      EXPECT_TRUE(store.get("c"));
    });
  }
}

TEST(Collection, KeepsAQueueFromCreepingOverALargeNode) {
  test::Stepper{2, 0}.run([] {
    const Store store = Store::open("shm://", {.memory = kGiB});
    for (int round = 0; round < 200; ++round) {
      for (int i = 0; i < 100; ++i) store.put(std::to_string(i), std::string(30 * kKiB, 'v'));
      on_core(1, [&] {
        for (int i = 0; i < 100; ++i) store.erase(std::to_string(i));
      });
      sleep_for(5ms);
    }
    EXPECT_LT(store.statistics().heap_bytes, 200 * kMiB);
  });
}

TEST(Collection, RecoversWhatClientsHeldWhenTheyClosed) {
  run({.simulation_seed = 1}, [] {
    const Store first = Store::open("sim://node", {.memory = kMiB});
    for (int i = 0; i < 300; ++i)
      Store::open("sim://node").put(std::to_string(i), std::string(1'000, 'v'));
    EXPECT_EQ(first.size(), 300U);
  });
}

TEST(AFullNode, RemovesTheExpiredKeysOfAnyStoreBeforeItRefusesAWrite) {
  run({.cores = 1, .simulation_seed = 1}, [] {
    const Store store = Store::open("sim://node", kTiny);
    {
      const Store other = Store::open("sim://node", {.name = "other"});
      for (int key = 0; key < 150; ++key)
        other.put(std::to_string(key), std::string(10'000, 'v'), 1min);
    }
    const int count = fill(store, std::string(10'000, 'v'));
    sleep_for(1min);
    EXPECT_GT(fill(store, std::string(10'000, 'v')), count + 140);
  });
}

TEST(AFullNode, ThatIsEmptiedTakesALockTableAndAnArray) {
  run({.cores = 2, .simulation_seed = 1}, [] {
    const Store store = Store::open("sim://node", kTiny);
    const int count = fill(store, std::string(1'000, 'v'));
    EXPECT_THAT([] { Locks::open("sim://node"); }, FailsWith(Errc::kFull, "LockOptions::names"));
    for (int key = 0; key < count; ++key) {
      if (key % 10 != 0) store.erase(std::to_string(key));
    }
    const Locks locks = Locks::open("sim://node");
    const Store array =
        Store::open("sim://node", {.name = "array", .index = "array", .keys = 1'000});
    const Lease lease = locks.lock("name");
    array.put("7", "kept");
    store.compact();
    fill(store, std::string(1'000, 'v'));
    EXPECT_FALSE(locks.try_lock("name"));
    EXPECT_EQ(array.size(), 1U);
  });
}

TEST(AFullNode, KeepsItsDataAndTakesWritesAgainAfterErases) {
  test::Stepper{1, 0}.run([] {
    const Store store = Store::open("shm://", kTiny);
    const std::string large(5'000, 'v');
    const int stored = fill(store, large);
    EXPECT_GT(stored * large.size(), 1'600 * kKiB);
    for (int i = 0; i < stored; ++i) ASSERT_EQ(store.get(std::to_string(i)), large);

    for (int i = 0; i < stored; ++i) ASSERT_TRUE(store.erase(std::to_string(i)));
    EXPECT_GE(fill(store, large), stored - 5);
    for (int i = 0; i < stored; ++i) store.erase(std::to_string(i));
    sleep_for(1s);
    EXPECT_GT(fill(store, std::string(200, 'v')) * 200, 1'200 * kKiB);
  });
}

TEST(AFullNode, DoesNotFailAnEraseForThePutThatJoinedIt) {
  test::Stepper{1, 0}.run([] {
    const Store store = Store::open("shm://", kTiny);
    fill(store, std::string(5'000, 'v'));
    Fiber erase = spawn([&] { EXPECT_TRUE(store.erase("0")); });
    yield();
    EXPECT_THAT([&] { store.put("0", std::string(100'000, 'v')); }, FailsWith(Errc::kFull, "room"));
    erase.join();
  });
}

}  // namespace
}  // namespace pippin::kv
