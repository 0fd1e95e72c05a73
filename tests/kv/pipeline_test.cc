#include <atomic>
#include <map>

#include <gmock/gmock.h>

#include <pippin/pippin.h>

#include "kv/node/client.h"
#include "tests/kv/on_cluster.h"
#include "tests/support/expect_error.h"
#include "tests/support/memory_node.h"

namespace pippin::kv {
namespace {

using namespace std::chrono_literals;
using test::FailsWith;
using Values = std::vector<std::optional<std::string>>;

/// Runs random pipelines and batches, with repeated and absent keys, and compares with a map.
void check_pipelines_against_a_map(const Store& store, int rounds, std::uint64_t keys) {
  Random random{7};
  std::map<std::string, std::string> model;
  Pipeline pipeline;
  Values values;
  for (int round = 0; round < rounds; ++round) {
    std::vector<std::string> used;
    std::vector<std::pair<bool, std::string>> expected;
    pipeline.clear();
    const std::uint64_t choices = round % 3 == 0 ? 12 : 8;
    for (std::uint64_t left = random.below(300); left != 0; --left) {
      const std::string& key = used.emplace_back(std::to_string(random.below(keys)));
      const std::string value(random.below(50) == 0 ? 20'000 : random.below(200),
                              static_cast<char>('a' + random.below(26)));
      const bool is_present = model.contains(key);
      const std::uint64_t choice = round % 3 == 1 ? round % 2 * 4 : random.below(choices);
      if (choice < 4) {
        pipeline.get(key);
        expected.emplace_back(is_present, is_present ? model[key] : "");
      } else if (choice < 10) {
        const bool inserts = choice == 8;
        const bool updates = choice == 9;
        inserts   ? pipeline.insert(key, value)
        : updates ? pipeline.update(key, value)
                  : pipeline.put(key, value);
        expected.emplace_back(is_present ? !inserts : !updates, "");
        if (expected.back().first) model[key] = value;
      } else {
        pipeline.erase(key);
        expected.emplace_back(model.erase(key) != 0, "");
      }
    }
    store.run(pipeline);
    ASSERT_EQ(pipeline.done(), expected.size());
    for (std::size_t i = 0; i < expected.size(); ++i)
      ASSERT_EQ(std::pair(pipeline[i].ok, pipeline[i].value), expected[i]) << round << ' ' << i;

    used.emplace_back("absent");
    store.multi_get(used, values);
    ASSERT_EQ(values.size(), used.size());
    for (std::size_t i = 0; i < used.size(); ++i)
      ASSERT_EQ(values[i], model.contains(used[i]) ? std::optional{model[used[i]]} : std::nullopt);
  }
}

TEST(Pipelines, AgreeWithAMapOnEveryIndex) {
  for (const char* const index : {"hash", "tree"}) {
    for (const std::uint64_t keys : {5, 20'000}) {
      const Options options{.memory = 256 * kMiB, .index = index};
      run({.cores = 1},
          [&] { check_pipelines_against_a_map(Store::open("shm://", options), 200, keys); });
      run({.simulation_seed = 1},
          [&] { check_pipelines_against_a_map(Store::open("sim://", options), 30, keys); });
    }
  }
}

TEST(Pipelines, AgreeWithAMapOnACluster) {
  cluster::on_cluster(3, 2, [](sim::Cluster&) {
    check_pipelines_against_a_map(Store::open(sim::Cluster::kUrl), 30, 500);
  });
}

TEST(PipelinesOnFabric, AgreeWithAMap) {
  const test::MemoryNode node;
  run({.cores = 1}, [&] { check_pipelines_against_a_map(Store::open(node.url()), 20, 1'000); });
}

// One core counts eight keys up, in order. The other reads them in reverse, so no key may be behind
// the one that was read before it. It also rewrites them as they are, which makes swaps fail.
TEST(PipelinesOnFabric, KeepTheirOrderUnderContention) {
  const test::MemoryNode node;
  run({.cores = 2}, [&] {
    constexpr int kKeys = 8;
    const Store store = Store::open(node.url());
    const auto key_of = [](int number) { return "key" + std::to_string(number); };
    for (int key = 0; key < kKeys; ++key) store.put(key_of(key), "0");
    std::atomic<bool> is_over = false;
    on_each_core([&] {
      Pipeline pipeline;
      for (int round = 1; !is_over; ++round) {
        pipeline.clear();
        for (int key = 0; key < kKeys; ++key)
          this_core() == 0 ? pipeline.put(key_of(key), std::to_string(round))
                           : pipeline.get(key_of(kKeys - 1 - key));
        // The key that is written last is read again, after all the others.
        const std::size_t again = pipeline.get(key_of(kKeys - 1));
        pipeline.put("own" + std::to_string(this_core()), "");
        store.run(pipeline);
        if (this_core() == 0) continue;
        EXPECT_GE(std::stoi(pipeline[again].value), std::stoi(pipeline[kKeys - 1].value) - 1);
        for (std::size_t i = 1; i < kKeys; ++i)
          EXPECT_GE(std::stoi(pipeline[i].value), std::stoi(pipeline[i - 1].value));
        store.add(key_of(round % kKeys), 0);
        is_over = round == test::scaled(3'000) || testing::Test::HasFailure();
      }
    });
  });
}

TEST(PipelinesOnFabric, OfNewKeysTakeAFewDoorbells) {
  const test::MemoryNode node;
  run({.cores = 1}, [&] {
    const Store store = Store::open(node.url());
    const bool keeps_order = backend_of(store).sole_client()->connection().traits().keeps_order;
    Pipeline pipeline;
    std::uint64_t fewest = UINT64_MAX;
    for (int round = 0; round < test::scaled(400); ++round) {
      pipeline.clear();
      for (int key = 0; key < 100; ++key) pipeline.put(std::to_string(100 * round + key), "value");
      const std::uint64_t before = store.statistics().doorbells;
      store.run(pipeline);
      fewest = std::min(fewest, store.statistics().doorbells - before);
    }
    EXPECT_LE(fewest, keeps_order ? 20U : 250U);
  });
}

TEST(Pipelines, StopAtTheFirstFailure) {
  run({.cores = 1}, [] {
    const Store store = Store::open("shm://", {.memory = 16 * kMiB});
    Pipeline pipeline;
    pipeline.put("text", "words");
    const std::size_t count = pipeline.add("count", 5);
    pipeline.add("text", 1);
    pipeline.put("later", "");
    pipeline.put("last", "");
    EXPECT_THAT([&] { store.run(pipeline); },
                FailsWith(Errc::kInvalidArgument, "no decimal number"));
    EXPECT_EQ(pipeline.done(), 2U);
    EXPECT_EQ(pipeline[count].sum, 5);
    EXPECT_THAT([&] { (void)pipeline[2]; }, FailsWith(Errc::kMisuse, "no result"));
    EXPECT_EQ(store.get("later"), std::nullopt);
    EXPECT_THAT([&] { pipeline.get(std::string(kMaxKeySize + 1, 'k')); },
                FailsWith(Errc::kInvalidArgument, "key"));
  });
}

TEST(Pipelines, ThatOutlastTheirDeadlineAreLeftEmpty) {
  run({.simulation_seed = 1}, [] {
    const Store store = Store::open("sim://node?round_trip_ns=100000", {.memory = 16 * kMiB});
    Pipeline pipeline;
    for (int key = 0; key < 100; ++key) pipeline.put(std::to_string(key), "value");
    EXPECT_THAT([&] { (void)with_timeout(1ms, [&] { store.run(pipeline); }); },
                FailsWith(Errc::kOutcomeUnknown, "ran out of time"));
    EXPECT_EQ(pipeline.size(), 0U);
    pipeline.get("absent");
    EXPECT_TRUE(with_timeout(1s, [&] { store.run(pipeline); }));
    EXPECT_FALSE(pipeline[0].ok);
  });
}

TEST(Pipelines, RefuseUseByAnotherFiberWhileTheyRun) {
  run({.simulation_seed = 1}, [] {
    const Store store = Store::open("sim://node?round_trip_ns=100000", {.memory = 16 * kMiB});
    Pipeline pipeline;
    for (int i = 0; i < 300; ++i) pipeline.add("count", 1);
    FiberGroup runner;
    runner.spawn([&] { store.run(pipeline); });
    sleep_for(1ms);
    EXPECT_THAT([&] { store.run(pipeline); }, FailsWith(Errc::kMisuse, "is being run"));
    EXPECT_THAT([&] { pipeline.get("count"); }, FailsWith(Errc::kMisuse, "is being run"));
    pipeline.clear();
    runner.join();
    EXPECT_EQ(pipeline.size(), 0U);
    EXPECT_EQ(store.get("count"), "300");
  });
}

TEST(Pipelines, RefuseATimeToLiveThatIsTooLongAtOnce) {
  Pipeline pipeline;
  EXPECT_THAT([&] { pipeline.put("key", "value", 24h * 365 * 200); },
              FailsWith(Errc::kInvalidArgument, "100 years"));
  EXPECT_EQ(pipeline.size(), 0U);
}

TEST(Pipelines, SeeTheirOwnExpiries) {
  run({.cores = 1}, [] {
    const Store store = Store::open("shm://", {.memory = 16 * kMiB});
    Pipeline pipeline;
    pipeline.put("gone", "value", 0ms);
    pipeline.put("kept", "value", 1h);
    const std::size_t gone = pipeline.get("gone");
    const std::size_t kept = pipeline.get("kept");
    store.run(pipeline);
    EXPECT_FALSE(pipeline[gone].ok);
    EXPECT_EQ(pipeline[kept].value, "value");
    EXPECT_GT(store.get_item("kept")->ttl.value(), 59min);
  });
}

}  // namespace
}  // namespace pippin::kv
