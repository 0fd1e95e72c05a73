// What every registered index must do, under every registered policy.

#include <map>

#include <gmock/gmock.h>

#include <pippin/pippin.h>

#include "kv/index/catalog.h"
#include "tests/kv/against_a_map.h"
#include "tests/kv/policies.h"
#include "tests/support/connect.h"
#include "tests/support/expect_error.h"

namespace pippin::kv {
namespace {

using test::FailsWith;

class EveryIndex : public testing::TestWithParam<std::string> {
 protected:
  static void for_each_index(unsigned cores, FunctionRef<void(const Store&)> body) {
    for (const IndexKind& index : Indexes::all()) {
      SCOPED_TRACE(index.name);
      run({.cores = cores, .simulation_seed = 1}, [&] {
        body(Store::open("sim://?network=unruly", {.memory = 8 * kMiB,
                                                   .index = std::string{index.name},
                                                   .keys = 100,
                                                   .sync = GetParam()}));
      });
    }
  }
};

TEST_P(EveryIndex, AgreesWithAMap) {
  for_each_index(1, [](const Store& store) {
    std::vector<std::string> keys;
    while (keys.size() < 100) keys.push_back(std::to_string(keys.size()));
    test::expect_a_map(store, keys, 1'000);
  });
}

TEST_P(EveryIndex, LosesNoIncrementAndLetsOneInsertWin) {
  for_each_index(4, [](const Store& store) {
    int winners = 0;
    on_each_core([&] {
      FiberGroup clients;
      for (int i = 0; i < 4; ++i) {
        clients.spawn([&] {
          for (int key = 1; key <= 10; ++key) {
            winners += store.insert(std::to_string(key), "") ? 1 : 0;
            store.modify("0", [](auto old) { return std::string{old.value_or("")} + '|'; });
          }
        });
      }
      clients.join();
    });
    EXPECT_EQ(winners, 10);
    EXPECT_EQ(store.get("0"), std::string(160, '|'));
  });
}

INSTANTIATE_TEST_SUITE_P(Policies, EveryIndex, test::every_policy(), test::name_of_policy);

TEST(ArrayIndex, TakesOnlyTheNumbersBelowItsSizeAndOverwritesWithThreeVerbs) {
  run({.simulation_seed = 1}, [] {
    const Store store = Store::open("sim://", {.memory = 8 * kMiB, .index = "array", .keys = 10});
    for (const char* const key : {"", "x", "01", "-1", "+1", "1 ", "99999999999999999999"}) {
      EXPECT_THAT([&] { store.put(key, ""); }, FailsWith(Errc::kInvalidArgument, "whole number"))
          << key;
    }
    EXPECT_THAT([&] { store.put("10", ""); }, FailsWith(Errc::kFull, "keys below 10"));
    EXPECT_EQ(store.get("10"), std::nullopt);
    store.put("9", "old");
    const std::uint64_t before = store.statistics().verbs;
    store.put("9", "new");
    EXPECT_EQ(store.statistics().verbs - before, 3U);
  });
}

TEST(Auto, DoesNotWriteToTheSlotOfAHotKeyThatItMistakesForItsOwn) {
  run({.cores = 8, .simulation_seed = 1}, [] {
    const Store store =
        Store::open("sim://node", {.memory = 64 * kMiB, .index = "array", .keys = 100'000});
    rdma::Connection& raw = test::connect("sim://node");
    const std::uint64_t seed = Catalog{raw, Root{raw}}.list().at(0).hash_seed;
    std::map<std::uint64_t, std::string> by_hint;  // By the bits that `HotSlots` looks at.
    std::string hot;
    std::string twin;
    for (int number = 0; hot.empty(); ++number) {
      twin = std::to_string(number);
      hot = std::exchange(by_hint[Key{twin, seed}.hash & 0xffff'00ff'0000], twin);
    }
    on_each_core([&] {
      for (int i = 0; i < 20; ++i) store.put(hot, "hot");
    });
    on_each_core([&] { store.put(twin, "twin"); });
    EXPECT_EQ(store.get(hot), "hot");
    EXPECT_EQ(store.get(twin), "twin");
  });
}

TEST(Auto, FinishesWritesToAHotKeyByWatchingItsSlot) {
  run({.cores = 32, .simulation_seed = 1}, [] {
    const Store store = Store::open("sim://", {.memory = 64 * kMiB});
    store.put("hot", "");
    on_each_core([&] {
      for (int i = 0; i < 100; ++i) store.put("hot", "value");
    });
    const Statistics statistics = store.statistics();
    EXPECT_GT(statistics.absorbed, statistics.cas_failures + 500);
  });
}

}  // namespace
}  // namespace pippin::kv
