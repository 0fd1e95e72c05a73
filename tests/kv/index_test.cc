// How the indexes grow and shrink, and what walks and scans of them see.

#include <map>
#include <set>

#include <gmock/gmock.h>

#include <pippin/pippin.h>

#include "kv/node/client.h"
#include "tests/kv/against_a_map.h"
#include "tests/kv/inspect.h"
#include "tests/support/expect_error.h"
#include "tests/support/stepper.h"

namespace pippin::kv {
namespace {

using namespace std::chrono_literals;
using test::FailsWith;
using testing::ElementsAre;
using testing::IsEmpty;

class GrowingIndex : public testing::TestWithParam<std::string> {
 protected:
  static Store open(std::uint64_t memory = 64 * kMiB) {
    return Store::open("sim://node", {.memory = memory, .index = GetParam()});
  }
};

TEST_P(GrowingIndex, StartsAtAFewKilobytesAndFillsTheWholeNode) {
  run({.simulation_seed = 1}, [] {
    const Store store = open(4 * kMiB);
    store.put("0", "");
    EXPECT_LE(test::inspect("sim://node").stores.at(0).index_bytes, 8 * kKiB);
    std::uint64_t stored = 1;
    const auto fill = [&] {
      for (;; ++stored) store.put(std::to_string(stored), "");
    };
    EXPECT_THAT(fill, FailsWith(Errc::kFull, "has no room"));
    EXPECT_GT(test::inspect("sim://node").used_bytes(), 4 * kMiB * 9 / 10);
    EXPECT_EQ(store.size(), stored);
    for (std::uint64_t key = 0; key < stored; ++key) ASSERT_TRUE(store.erase(std::to_string(key)));
    EXPECT_EQ(store.size(), 0U);
  });
}

TEST_P(GrowingIndex, IsFollowedByAClientWhoseCachesAreStale) {
  run({.simulation_seed = 1}, [] {
    const Store stale = open();
    const Store grower = open();
    for (int round = 0, size = 10; round < 5; ++round, size *= 8) {
      for (int key = 0; key < size; ++key) grower.put(std::to_string(key), std::to_string(round));
      for (int key = 0; key < size; key += 7)
        ASSERT_EQ(stale.get(std::to_string(key)), std::to_string(round));
      EXPECT_TRUE(stale.insert("stale" + std::to_string(round), ""));
    }
    EXPECT_GT(grower.statistics().growths, 5U);
  });
}

TEST_P(GrowingIndex, LetsACursorSeeEachLastingKeyOnceWhileOthersComeAndGo) {
  run({.simulation_seed = 1}, [] {
    const Store store = open();
    for (int key = 0; key < 3'000; ++key)
      store.put("stays" + std::to_string(key), std::string(key * 2, 'v'));
    std::multiset<std::string> seen;
    int others = 0;
    for (Cursor cursor = store.cursor(); cursor.next();) {
      if (cursor.key().back() == '+') continue;
      seen.emplace(cursor.key());
      ASSERT_EQ(cursor.value().size(), 2 * std::stoul(std::string{cursor.key().substr(5)}));
      for (int i = 0; i < 10; ++i) store.put("stays" + std::to_string(others++) + '+', "");
      store.erase("stays" + std::to_string(others / 2) + '+');
      if (seen.size() == 1'500) store.compact();
    }
    EXPECT_EQ(seen.size(), 3'000U);
    EXPECT_EQ(std::set(seen.begin(), seen.end()).size(), 3'000U);
  });
}

// One core stalls at each step of growing the index, while another core goes on writing.
TEST_P(GrowingIndex, IsFinishedByAnotherClientWhenItsGrowerStalls) {
  std::uint64_t growths_by_the_other = 0;
  for (int steps = 1; steps < 250; ++steps) {
    test::Stepper stepper{2, 0};
    stepper.run([&] {
      const Store store = Store::open("shm://", {.memory = 2 * kMiB, .index = GetParam()});
      const auto put_all = [&](char first) {
        for (int key = 0; key < 60; ++key)
          store.put({std::array{first, static_cast<char>(key)}.data(), 2}, "v");
      };
      stepper.pause(1, steps);
      Fiber slow = spawn([&] { on_core(1, [&] { put_all('a'); }); });
      sleep_for(5ms);
      put_all('a');
      put_all('b');
      stepper.resume(1);
      slow.join();
      ASSERT_EQ(store.size(), 120U) << steps;
      growths_by_the_other += store.statistics().growths_helped;
    });
  }
  if (GetParam() == "hash") {
    EXPECT_GT(growths_by_the_other, 0U);
  }
}

TEST(GrowingHashIndex, IsNotRebuiltByEveryCoreThatWaitsForIt) {
  constexpr unsigned kCores = 64;
  constexpr std::uint64_t kKeysPerCore = 600;
  run({.cores = kCores, .simulation_seed = 1}, [] {
    const Store store = Store::open("sim://node", {.memory = 256 * kMiB, .cache_bytes = 0});
    on_each_core([&] {
      for (std::uint64_t key = 0; key < kKeysPerCore; ++key)
        store.put(std::to_string(key * kCores + this_core()), "");
    });
    EXPECT_EQ(store.statistics().growths_helped, 0U);
    EXPECT_LT(store.statistics().verbs, 25 * kCores * kKeysPerCore);
  });
}

INSTANTIATE_TEST_SUITE_P(Kinds, GrowingIndex, testing::Values("hash", "tree"));

void with_tree(FunctionRef<void(const Store&)> body, std::size_t cache_bytes = kMiB) {
  run({.simulation_seed = 1}, [&] {
    body(Store::open("sim://node",
                     {.memory = 64 * kMiB, .index = "tree", .cache_bytes = cache_bytes}));
  });
}

std::vector<std::string> keys_in(const Store& store, const Range& range) {
  std::vector<std::string> keys;
  const std::size_t count = store.scan(
      range, [&](std::string_view key, std::string_view) { return keys.emplace_back(key), true; });
  EXPECT_EQ(count, keys.size());
  return keys;
}

/// Short alphabets make keys that are prefixes of each other, and long ones make wide nodes.
std::string tangled_key(Random& random) {
  std::string key(random.below(4) == 0 ? 300 : 0, '\xff');
  for (std::uint64_t length = random.below(6); length != 0; --length) {
    key += random.below(4) == 0 ? static_cast<char>(random.next()) : "\0a\xff"[random.below(3)];
  }
  return key;
}

TEST(Tree, ScansAgreeWithAMapForAnyBounds) {
  for (const std::size_t cache_bytes : {std::size_t{0}, std::size_t{256}, kMiB}) {
    const auto body = [](const Store& store) {
      Random random{1};
      std::set<std::string> model;
      for (int i = 0; i < 12'000; ++i) {
        const std::string key = tangled_key(random);
        if (random.below(12'000) < static_cast<std::uint64_t>(i)) {
          ASSERT_EQ(store.erase(key), model.erase(key) == 1);
        } else {
          ASSERT_EQ(store.insert(key, "v"), model.insert(key).second);
        }
        if (i % 8 != 0) continue;
        const std::array bounds{tangled_key(random).substr(0, random.below(3)), tangled_key(random),
                                tangled_key(random)};
        Range range{.prefix = bounds[0],
                    .from = bounds[1],
                    .limit = random.below(2) == 0 ? random.below(60) : SIZE_MAX};
        if (random.below(2) == 0) range.to = bounds[2];
        std::vector<std::string> expected;
        for (auto each = model.lower_bound(bounds[1]);
             each != model.end() && expected.size() < range.limit; ++each) {
          if (each->starts_with(range.prefix) && (!range.to || *each < *range.to))
            expected.push_back(*each);
        }
        ASSERT_EQ(keys_in(store, range), expected) << i;
      }
      EXPECT_EQ(store.size(), model.size());
    };
    with_tree(body, cache_bytes);
  }
}

TEST(Tree, GivesBackEveryNodeOnceItsKeysAreErased) {
  with_tree([](const Store& store) {
    const auto on_many_fibers = [&](auto call) {
      FiberGroup fibers;
      for (std::uint64_t fiber = 0; fiber < 16; ++fiber) {
        fibers.spawn([&, fiber] {
          Random random{fiber};
          for (int i = 0; i < 1'000; ++i) call(tangled_key(random));
        });
      }
      fibers.join();
    };
    on_many_fibers([&](const std::string& key) { store.put(key, ""); });
    EXPECT_GT(test::inspect("sim://node").stores.at(0).index_bytes, 10 * kKiB);
    on_many_fibers([&](const std::string& key) { store.erase(key); });
    EXPECT_EQ(test::inspect("sim://node").stores.at(0).index_bytes, 0U);
  });
}

TEST(Tree, AScanMayStopEarlyAndMayEraseWhatItVisits) {
  with_tree([](const Store& store) {
    for (int key = 1'000; key < 2'000; ++key)
      store.put(std::to_string(key), std::string(key * 3, 'v'));
    const auto erase_until_1997 = [&](std::string_view key, std::string_view value) {
      EXPECT_EQ(value.size(), 3 * std::stoul(std::string{key}));
      return store.erase(key) && key != "1997";
    };
    EXPECT_EQ(store.scan({}, erase_until_1997), 998U);
    EXPECT_THAT(keys_in(store, {}), ElementsAre("1998", "1999"));
    EXPECT_THAT(keys_in(store, {.from = "2", .to = "1"}), IsEmpty());
  });
}

TEST(Tree, AScanOfFiftyTakesAFewRoundTrips) {
  run({.simulation_seed = 1}, [] {
    const Store store = Store::open("sim://", {.index = "tree"});
    Random random{1};
    for (int i = 0; i < 50'000; ++i) store.put(std::to_string(random.next()), "");
    const std::uint64_t before = store.statistics().doorbells;
    for (int i = 0; i < 100; ++i)
      keys_in(store, {.from = std::to_string(random.next()), .limit = 50});
    EXPECT_LT(store.statistics().doorbells - before, 100 * 12U);
  });
}

TEST(Hash, RefusesAScanAndNamesTheRemedy) {
  run({.simulation_seed = 1}, [] {
    EXPECT_THAT([] { keys_in(Store::open("sim://"), {}); },
                FailsWith(Errc::kInvalidArgument, "tree index"));
  });
}

class AddressCacheOf : public testing::TestWithParam<std::string> {
 protected:
  static Store open() {
    return Store::open("sim://node?round_trip_ns=10000",
                       {.memory = 16 * kMiB, .index = GetParam()});
  }

  static long round_trips_of(FunctionRef<void()> call) {
    const Time start = Clock::now();
    call();
    return (Clock::now() - start) / 10us;
  }
};

TEST_P(AddressCacheOf, MakesAReadOneRoundTripHoweverOldTheEntry) {
  run({.simulation_seed = 1}, [] {
    const Store store = open();
    for (int key = 0; key < 100; ++key) store.put(std::to_string(key), "old");
    for (int round = 0; round < 3; ++round) {
      store.get("42");
      for (int i = 0; i < round * 500; ++i) store.put("other", "");  // Epochs pass.
      const auto& verbs = backend_of(store).sole_client()->connection().counters().verbs;
      const std::uint64_t swaps = verbs[static_cast<std::size_t>(rdma::Opcode::kCompareAndSwap)];
      EXPECT_EQ(round_trips_of([&] { store.get("42"); }), 1);
      EXPECT_EQ(verbs[static_cast<std::size_t>(rdma::Opcode::kCompareAndSwap)], swaps);
      EXPECT_EQ(round_trips_of([&] { store.put("42", "new"); }), GetParam() == "hash" ? 1 : 2);
      EXPECT_EQ(round_trips_of([&] { EXPECT_EQ(store.get("42"), "new"); }), 1);
    }
  });
}

TEST_P(AddressCacheOf, StopsGuessingAtAKeyThatAnotherKeepsChanging) {
  run({.simulation_seed = 1}, [] {
    const Store reader = open();
    const Store writer = open();
    const auto verbs_of_a_read = [&](const std::string& value) {
      writer.put("key", value);
      const std::uint64_t before = reader.statistics().verbs;
      EXPECT_EQ(reader.get("key"), value);
      return reader.statistics().verbs - before;
    };
    verbs_of_a_read("first");
    EXPECT_EQ(verbs_of_a_read("second"), 3U);
    verbs_of_a_read("third");
    EXPECT_EQ(verbs_of_a_read("fourth"), 2U);
    for (int i = 0; i < 3; ++i) reader.get("key");
    EXPECT_EQ(round_trips_of([&] { reader.get("key"); }), 1);
  });
}

INSTANTIATE_TEST_SUITE_P(Kinds, AddressCacheOf, testing::Values("hash", "tree"));

}  // namespace
}  // namespace pippin::kv
