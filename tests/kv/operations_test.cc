// Versions, counters, expiry, several keys at once, named stores and eviction.

#include <gmock/gmock.h>

#include <pippin/pippin.h>

#include "base/bytes.h"
#include "tests/kv/inspect.h"
#include "tests/support/expect_error.h"

namespace pippin::kv {
namespace {

using namespace std::chrono_literals;
using test::FailsWith;
using testing::ElementsAre;

class OperationsOn : public testing::TestWithParam<std::string> {
 protected:
  static Store open(Options options = {}) {
    if (options.memory == 0) options.memory = 16 * kMiB;
    options.index = GetParam();
    return Store::open("sim://node", options);
  }

  static void with_store(FunctionRef<void(const Store&)> body, unsigned cores = 1) {
    run({.cores = cores, .simulation_seed = 1}, [&] { body(open()); });
  }
};

TEST_P(OperationsOn, CompareAndSetWinsOnlyWithTheLatestVersion) {
  with_store([](const Store& store) {
    EXPECT_FALSE(store.compare_and_set("key", 1, "no"));
    EXPECT_TRUE(store.compare_and_set("key", kAbsent, "same"));
    EXPECT_FALSE(store.compare_and_set("key", kAbsent, "no"));
    const std::uint64_t first = store.get_item("key").value().version;
    store.erase("key");
    store.put("key", "same");
    EXPECT_FALSE(store.compare_and_set("key", first, "no"));

    const std::uint64_t second = store.get_item("key").value().version;
    store.compact();
    int winners = 0;
    FiberGroup racers;
    for (int i = 0; i < 10; ++i)
      racers.spawn([&] { winners += store.compare_and_set("key", second, "won") ? 1 : 0; });
    racers.join();
    EXPECT_EQ(winners, 1);
    EXPECT_EQ(store.get("key"), "won");
  });
}

TEST_P(OperationsOn, AddGivesEachCallerASumOfItsOwn) {
  const auto body = [](const Store& store) {
    std::vector<std::int64_t> sums;
    on_each_core([&] {
      FiberGroup adders;
      for (int i = 0; i < 25; ++i) adders.spawn([&] { sums.push_back(store.add("key", -2)); });
      adders.join();
    });
    EXPECT_EQ(std::set(sums.begin(), sums.end()).size(), 100U);
    EXPECT_EQ(store.get("key"), "-200");
  };
  with_store(body, 4);
}

TEST_P(OperationsOn, AddRefusesTextAndOverflowAndChangesNothing) {
  with_store([](const Store& store) {
    for (const char* const value : {"", "1.5", " 1", "x", "9223372036854775808"}) {
      store.put("key", value);
      EXPECT_THAT([&] { store.add("key", 1); }, FailsWith(Errc::kInvalidArgument, "no decimal"));
      EXPECT_EQ(store.get("key"), value);
    }
    store.erase("key");
    EXPECT_EQ(store.add("key", INT64_MAX), INT64_MAX);
    EXPECT_THAT([&] { store.add("key", 1); }, FailsWith(Errc::kInvalidArgument, "64 bits"));
  });
}

TEST_P(OperationsOn, AnExpiredKeyIsAbsentToEveryOperation) {
  with_store([](const Store& store) {
    const auto expired = [&] {
      store.put("key", "7", 10ms);
      EXPECT_EQ(store.get("key"), "7");
      sleep_for(11ms);
      return "key";
    };
    EXPECT_EQ(store.get(expired()), std::nullopt);
    EXPECT_FALSE(store.update(expired(), "v"));
    EXPECT_FALSE(store.erase(expired()));
    EXPECT_FALSE(store.expire(expired(), 1h));
    EXPECT_TRUE(store.insert(expired(), "v"));
    EXPECT_EQ(store.add(expired(), 1), 1);
    expired();
    EXPECT_FALSE(store.cursor().next());
    store.put("key", "v", -1s);
    EXPECT_EQ(store.get("key"), std::nullopt);
  });
}

TEST_P(OperationsOn, AnExpiryIsKeptByChangesAndReplacedByWrites) {
  with_store([](const Store& store) {
    const auto minutes_left = [&] {
      return std::chrono::round<std::chrono::minutes>(
                 store.get_item("key").value().ttl.value_or(0ms))
          .count();
    };
    store.put("key", "1", 5min);
    store.add("key", 1);
    EXPECT_EQ(minutes_left(), 5);
    EXPECT_TRUE(store.expire("key", 9min));
    EXPECT_EQ(minutes_left(), 9);
    EXPECT_TRUE(store.expire("key", std::nullopt));
    EXPECT_EQ(store.get_item("key").value().ttl, std::nullopt);
    store.update("key", "2", 1min);
    store.put("key", "3");
    EXPECT_EQ(store.get_item("key").value().ttl, std::nullopt);
    EXPECT_THAT([&] { store.put("key", "", std::chrono::milliseconds::max()); },
                FailsWith(Errc::kInvalidArgument, "100 years"));
    EXPECT_THAT([&] { store.expire("key", std::chrono::hours::max()); },
                FailsWith(Errc::kInvalidArgument, "100 years"));
    EXPECT_EQ(store.get("key"), "3");
  });
}

TEST_P(OperationsOn, KeysThatNobodyAsksForAreSweptEvenAfterTheirWriterHasGone) {
  run({.simulation_seed = 1}, [] {
    const Store keeps_the_node = open({.name = "other"});
    {
      const Store writer = open();
      for (int key = 0; key < 2'000; ++key)
        writer.put(std::to_string(key), "v", key < 1'990 ? Ttl{1s} : Ttl{});
    }
    const Store store = open();
    EXPECT_EQ(store.size(), 2'000U);
    sleep_for(3s);
    EXPECT_EQ(store.size(), 10U);
    const std::uint64_t verbs = (sleep_for(1s), store.statistics().verbs);
    sleep_for(1min);
    EXPECT_EQ(store.statistics().verbs, verbs);
  });
}

TEST_P(OperationsOn, SeveralKeysShareTheirRoundTrips) {
  with_store([](const Store& store) {
    store.multi_put({{"a", "first"}, {"b", ""}, {"a", "last"}});
    EXPECT_THAT(store.multi_get({"a", "absent", "b", "a"}),
                ElementsAre("last", std::nullopt, "", "last"));
    EXPECT_THAT(store.multi_get({}), ElementsAre());

    std::vector<std::string> keys;
    while (keys.size() < 32) keys.push_back(std::to_string(keys.size()));
    Store::Pairs pairs;
    for (const std::string& key : keys) store.put(pairs.emplace_back(key, "new").first, "old");
    const std::uint64_t before = store.statistics().doorbells;
    store.multi_put(pairs);
    EXPECT_THAT(store.multi_get(keys), testing::Each("new"));
    EXPECT_LT(store.statistics().doorbells - before, 48U);

    store.multi_put(std::map<std::string, std::string>{{"owned", "too"}});
    EXPECT_EQ(store.get("owned"), "too");

    const std::string too_long(kMaxKeySize + 1, 'k');
    EXPECT_THAT(
        [&] {
          store.multi_put({{"c", ""}, {too_long, ""}});
        },
        FailsWith(Errc::kInvalidArgument, "limit"));
    EXPECT_EQ(store.get("c"), std::nullopt);
  });
}

TEST_P(OperationsOn, AStoreThatEvictsTakesEveryWriteAndKeepsWhatIsUsed) {
  run({.simulation_seed = 1}, [] {
    const Store other = open({.memory = 4 * kMiB, .name = "other"});
    const Store cache = open({.evict = true});
    other.put("precious", "v");
    int hot_misses = 0;
    for (int key = 0; key < 30'000; ++key) {
      cache.put(std::to_string(key), std::string(100 + key / 30, 'v'));
      hot_misses += cache.insert("hot" + std::to_string(key % 200), "v") ? 1 : 0;
    }
    EXPECT_LT(hot_misses, 220);
    EXPECT_EQ(cache.get("0"), std::nullopt);
    EXPECT_GT(test::inspect("sim://node").used_bytes(), 2 * kMiB);
    EXPECT_EQ(other.get("precious"), "v");

    const std::uint64_t size = cache.size();
    EXPECT_THAT([&] { cache.put("huge", std::string(5 * kMiB, 'v')); },
                FailsWith(Errc::kFull, "no room"));
    EXPECT_EQ(cache.size(), size);
  });
}

TEST_P(OperationsOn, EveryNewCallEndsAtItsDeadline) {
  run({.simulation_seed = 1}, [] {
    const Store store =
        Store::open("sim://?round_trip_ns=1000000", {.memory = 16 * kMiB, .index = GetParam()});
    store.put("key", "1");
    Cursor cursor = store.cursor();
    const std::vector<std::function<void()>> reads{
        [&] { store.get_item("key"); },
        [&] {
          store.multi_get({"key", "other"});
        },
        [&] { store.size(); },
        [&] { cursor.next(); },
        [&] { store.compact(); },
        [&] { store.transact([](Transaction& transaction) { transaction.get("key"); }); }};
    for (const auto& read : reads) {
      const Time start = Clock::now();
      EXPECT_FALSE(with_timeout(100us, read));
      EXPECT_LT(Clock::now() - start, 200us);
    }
    EXPECT_EQ(with_timeout(1s, [&] { return cursor.next() ? cursor.key() : ""; }), "key");
    for (const auto& read : reads) EXPECT_TRUE(with_timeout(1s, read));
  });
}

INSTANTIATE_TEST_SUITE_P(Kinds, OperationsOn, testing::Values("hash", "tree"));

TEST(NamedStores, HaveTheirOwnKeysAndRememberWhatTheyAre) {
  run({.simulation_seed = 1}, [] {
    const auto open = [](const Options& options) { return Store::open("sim://node", options); };
    const Store usual = open({.memory = kMiB});
    open({.name = "sorted", .index = "tree"}).put("key", "sorted");
    usual.put("key", "usual");
    EXPECT_EQ(open({.name = "sorted"}).get("key"), "sorted");
    EXPECT_EQ(open({.name = "sorted", .create = false}).description().index, "tree");

    const auto refuses = [&](const Options& options, Errc code, const char* text) {
      EXPECT_THAT([&] { open(options); }, FailsWith(code, text));
    };
    refuses({.name = "sorted", .index = "hash"}, Errc::kInvalidArgument, "has the tree index");
    refuses({.evict = true}, Errc::kInvalidArgument, "without Options::evict");
    refuses({.name = "Sorted", .create = false}, Errc::kNotFound, R"(it has "default", "sorted")");
    refuses({.name = ""}, Errc::kInvalidArgument, "1 to 64 bytes");
    refuses({.name = std::string(65, 'n')}, Errc::kInvalidArgument, "1 to 64 bytes");
    for (int i = 0; i < 6; ++i) open({.name = std::string(63, 'n') + std::to_string(i)});
    refuses({.name = "ninth"}, Errc::kFull, "limit of 8 stores");
  });
}

}  // namespace
}  // namespace pippin::kv
