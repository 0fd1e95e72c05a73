// Whole clusters in the simulator. Real ones are in tests/apps/serve.

#include <gmock/gmock.h>

#include "kv/cluster/map/plan.h"
#include "kv/node/backend.h"
#include "kv/store/open.h"
#include "kv/txn/locker.h"
#include "runtime/metrics.h"
#include "tests/kv/against_a_map.h"
#include "tests/kv/on_cluster.h"
#include "tests/support/expect_error.h"

namespace pippin::kv::cluster {
namespace {

using namespace std::chrono_literals;
using test::FailsWith;

double counter_of(const std::string& name) {
  const runtime::Metrics metrics = runtime::Core::here().collect_metrics();
  return metrics.families().at(name).series.begin()->second.value;
}

class ClusterOfIndex : public testing::TestWithParam<const char*> {};
INSTANTIATE_TEST_SUITE_P(, ClusterOfIndex, testing::Values("hash", "tree", "array"));

TEST_P(ClusterOfIndex, AnswersAsAMap) {
  on_cluster(3, 3, [](sim::Cluster&) {
    test::expect_a_map(Store::open(sim::Cluster::kUrl, {.index = GetParam(), .keys = 100}),
                       {"1", "2", "30", "31", "99"}, 1'000);
  });
}

TEST_P(ClusterOfIndex, HasACursorThatSeesEachKeyOnceWhileTheyMove) {
  constexpr std::size_t kKeys = 6'000;
  on_cluster(2, 2, [&](sim::Cluster& cluster) {
    const Store store = Store::open(sim::Cluster::kUrl, {.index = GetParam(), .keys = kKeys});
    for (std::size_t key = 0; key < kKeys; ++key) store.put(std::to_string(key), "v");
    std::vector<std::string> seen;
    for (Cursor cursor = store.cursor(); cursor.next();) {
      seen.emplace_back(cursor.key());
      if (seen.size() % 1'500 != 1) continue;
      cluster.add_node();
      cluster.await_calm(10s);
    }
    EXPECT_TRUE(!store.description().ordered || std::ranges::is_sorted(seen));
    EXPECT_EQ(seen.size(), kKeys);
    EXPECT_EQ(std::set(seen.begin(), seen.end()).size(), kKeys);
    EXPECT_EQ(store.size(), kKeys);
  });
}

TEST(SimulatedCluster, SharesTheCopyingOfWritesThatWereCombined) {
  on_cluster(2, 2, [](sim::Cluster&) {
    const Store store = Store::open(sim::Cluster::kUrl);
    FiberGroup writers;
    for (int i = 0; i < 500; ++i) writers.spawn([&] { store.add("sum", 1); });
    writers.join();
    EXPECT_EQ(store.get("sum"), "500");
    EXPECT_LT(counter_of("pippin_cluster_settlings_total"), 50);
  });
}

TEST(SimulatedCluster, SweepsWhatExpiresFromEveryCopy) {
  on_cluster(2, 2, [](sim::Cluster&) {
    const Store store = Store::open(sim::Cluster::kUrl);
    for (int key = 0; key < 600; ++key) {
      store.put(std::to_string(key), std::string(100'000, 'v'), 1ms);
      if (key % 30 == 0) sleep_for(500ms);
    }
    sleep_for(500ms);
    EXPECT_EQ(store.size(), 0U);
  });
}

TEST(SimulatedCluster, NamesTheLossOfALastCopyAndGoesOnOnceThatIsForgotten) {
  on_cluster(2, 1, [](sim::Cluster& cluster) {
    const Store store = Store::open(sim::Cluster::kUrl, {.fabric = {.timeout = 100ms}});
    for (int key = 0; key < 100; ++key) store.put(std::to_string(key), "v");
    cluster.nodes()[0].is_leaving = true;
    cluster.await_calm(10s);
    EXPECT_THAT([&] { store.size(); }, FailsWith(Errc::kUnavailable, "is down"));
    cluster.edit([&](Map& map) { forget(map, cluster.nodes()[0].url); });
    cluster.await_calm(10s);
    EXPECT_THAT(store.size(), testing::AllOf(testing::Gt(20U), testing::Lt(80U)));
  });
}

TEST(SimulatedCluster, KeepsANodeWhoseLeaseLapsesJustAsTheOtherDies) {
  on_cluster(1, 2, [](sim::Cluster& cluster) {
    constexpr EtcdClient::Lease kOfFirstNode = 1;
    sim::Cluster::Node& other = cluster.add_node();
    cluster.await_calm(10s);
    const Store store = Store::open(sim::Cluster::kUrl);
    store.put("key", "kept");
    cluster.await_calm(10s);
    cluster.etcd().cut_off.insert(other.agent);
    other.is_leaving = true;
    cluster.etcd().connect()->revoke(kOfFirstNode);
    cluster.await_calm(10s);
    EXPECT_EQ(store.get("key"), "kept");
  });
}

TEST(SimulatedCluster, KeepsEveryKeyOnOneNodeIfAllAreToldToStopInAnyOrderAtAnySpeed) {
  for (std::uint64_t seed = 1; seed <= 36; ++seed) {
    SCOPED_TRACE(seed);
    const auto stop_all = [](sim::Cluster& cluster) {
      const Store store = Store::open(sim::Cluster::kUrl);
      for (int key = 0; key < 200; ++key) store.put(std::to_string(key), "v");
      const Duration longest_pause = std::array{1us, 5'000us, 100'000us}.at(random_word() % 3);
      FiberGroup signals;
      for (sim::Cluster::Node& node : cluster.nodes()) {
        signals.spawn([&] {
          sleep_for(longest_pause * static_cast<int>(random_word() % 100) / 100);
          node.is_told_to_stop = true;
        });
      }
      sleep_for(3s);
      EXPECT_EQ(std::ranges::count(cluster.nodes(), false, &sim::Cluster::Node::is_leaving), 1);
      EXPECT_EQ(store.size(), 200U);
    };
    on_cluster(2 + seed / 3 % 3, 1 + seed % 3, stop_all, seed);
  }
}

TEST(SimulatedCluster, LetsItsLastNodeStopIfItHasNoStoreOrOnceAnotherHasJoined) {
  on_cluster(1, 2, [](sim::Cluster& cluster) {
    cluster.nodes()[0].is_told_to_stop = true;
    sleep_for(1s);
    EXPECT_TRUE(cluster.nodes()[0].is_leaving);

    sim::Cluster::Node& last = cluster.add_node();
    cluster.await_calm(10s);
    const Store store = Store::open(sim::Cluster::kUrl);
    store.put("key", "kept");
    last.is_told_to_stop = true;
    sleep_for(1s);
    EXPECT_FALSE(last.is_leaving);
    cluster.add_node();
    sleep_for(1s);
    EXPECT_TRUE(last.is_leaving);
    EXPECT_EQ(store.get("key"), "kept");
  });
}

TEST(SimulatedCluster, HasTheSameKeysAfterAFailOverThoughItEvictsAndKeepsThoseThatAreRead) {
  on_cluster(2, 2, [](sim::Cluster& cluster) {
    const Store store = Store::open(sim::Cluster::kUrl, {.evict = true});
    for (int key = 0; key < 3'000; ++key) {
      store.put(std::to_string(key), std::string(10'000, 'v'));
      ASSERT_TRUE(store.get(std::to_string(key % 8))) << key;
    }
    const auto present = [&] {
      std::vector<bool> found;
      found.reserve(3'000);
      for (int key = 0; key < 3'000; ++key)
        found.push_back(store.get(std::to_string(key)).has_value());
      return found;
    };
    const std::vector<bool> before = present();
    EXPECT_THAT(std::ranges::count(before, true),
                testing::AllOf(testing::Gt(500), testing::Lt(800)));
    cluster.crash(cluster.nodes()[0]);
    EXPECT_EQ(present(), before);
  });
}

TEST(SimulatedCluster, ReplacesAMemberThatOnlyItsClientCannotReachAndTakesItBack) {
  on_cluster(3, 2, [](sim::Cluster& cluster) {
    const Store store = Store::open(sim::Cluster::kUrl);
    for (int key = 0; key < 100; ++key) store.put(std::to_string(key), "v");
    const sim::Cluster::Node& node = cluster.nodes()[1];
    const runtime::Runtime& client = runtime::Core::here().runtime();
    node.memory->cut_off.insert(&client);
    for (rdma::sim::Link* const link : sim::Cluster::links_to(node, &client))
      link->fall_silent(200ms);
    EXPECT_EQ(store.size(), 100U);
    sleep_for(2s);
    const std::uint64_t version = cluster.map().version;
    sleep_for(2s);
    EXPECT_EQ(cluster.map().version, version);
    EXPECT_EQ(cluster.map().members.size(), 2U);
    node.memory->cut_off.clear();
    cluster.await_calm(10s);
    EXPECT_EQ(cluster.map().members.size(), 3U);
  });
}

TEST(SimulatedCluster, TakesNoNoticeOfOneMembersWrongClock) {
  on_cluster(3, 2, [](sim::Cluster& cluster) {
    const Store store = Store::open(sim::Cluster::kUrl);
    for (int key = 0; key < 100; ++key) store.put(std::to_string(key), "v", 1h);
    cluster.nodes()[0].memory->clock_error = 2h;
    sleep_for(1s);
    EXPECT_EQ(store.size(), 100U);
  });
}

TEST(SimulatedCluster, TakesOnlyThePartitionsOfACrashedMemberBackToTheCheckpoint) {
  const auto crash_one = [](sim::Cluster& cluster) {
    const Store store = Store::open(sim::Cluster::kUrl);
    for (int key = 0; key < 100; ++key) store.put(std::to_string(key), "old");
    sleep_for(2'500ms);
    for (int key = 0; key < 100; ++key) store.put(std::to_string(key), "new");
    cluster.crash(cluster.nodes()[0]);
    sleep_for(5s);
    cluster.restart(cluster.nodes()[0]);
    std::map<std::string, int> counts;
    for (int key = 0; key < 100; ++key) ++counts[store.get(std::to_string(key)).value_or("lost")];
    EXPECT_THAT(counts, testing::ElementsAre(testing::Pair("new", testing::Gt(20)),
                                             testing::Pair("old", testing::Gt(20))));
  };
  on_cluster(2, 1, crash_one, 1, 2s);
}

TEST(SimulatedCluster, AbortsItsFirstTransactionIfARollbackHasTakenOneOfItsLocks) {
  const auto crash_under_lock = [](sim::Cluster& cluster) {
    const Store store = Store::open(sim::Cluster::kUrl);
    const auto primary_of = [&](const std::string& key) {
      const Map map = cluster.map();
      return map.partitions[map.partition_of(backend_of(store).key_of(key))].copies.front();
    };
    std::string other = "b";
    while (primary_of(other) == primary_of("a")) other += 'b';
    for (const char* const key : {"a", other.c_str()}) store.put(key, "old");
    sleep_for(2'500ms);

    std::unique_ptr<Locker> attempt = backend_of(store).open_locker(1h);
    for (const char* const key : {"a", other.c_str()})
      ASSERT_TRUE(attempt->hold(key, OnConflict::kWait, {}, nullptr));
    const std::string url = cluster.map().member(primary_of(other))->url;
    sim::Cluster::Node& node = *std::ranges::find(cluster.nodes(), url, &sim::Cluster::Node::url);
    cluster.crash(node);
    cluster.restart(node);
    EXPECT_EQ(store.get(other), "old");
    const std::array changes{Change{"a", "new"}, Change{other, "new"}};
    attempt->propose(changes);
    EXPECT_FALSE(attempt->commit({}));
    attempt.reset();
    EXPECT_EQ(store.get("a"), "old");
  };
  on_cluster(2, 1, crash_under_lock, 1, 2s);
}

TEST(SimulatedCluster, KeepsTransactionsWholeIfAMemberRestartsInTheCourseOfACheckpoint) {
  const auto restart_one = [](sim::Cluster& cluster) {
    const Store store = Store::open(sim::Cluster::kUrl);
    const auto add_to_all = [&] {
      store.transact([](Transaction& transaction) {
        for (const char* const key : {"a", "b", "c", "d", "e", "f"})
          transaction.put(key, transaction.get(key).value_or("") + '+');
      });
    };
    add_to_all();
    sleep_for(3s);
    add_to_all();
    while (cluster.state().checkpoint.members.empty()) sleep_for(200us);
    sleep_for(Duration{runtime::Core::here().random().below(30'000'000)});
    sim::Cluster::Node& stopped = cluster.nodes()[0];
    for (stopped.is_told_to_stop = true; !stopped.has_ended;) sleep_for(1ms);
    cluster.restart(stopped);
    add_to_all();
    sleep_for(300ms);
    for (const std::size_t node : {1U, 2U}) cluster.crash(cluster.nodes()[node]);
    for (const std::size_t node : {1U, 2U}) cluster.restart(cluster.nodes()[node]);
    cluster.await_calm(10s);
    EXPECT_THAT(store.multi_get({"a", "b", "c", "d", "e", "f"}),
                testing::AllOf(testing::Each(store.get("a")),
                               testing::Each(testing::Optional(testing::_))));
  };
  for (std::uint64_t seed = 1; seed <= 12; ++seed) on_cluster(2, 1, restart_one, seed, 2s);
}

TEST(SimulatedCluster, ServesWhileEtcdIsAway) {
  on_cluster(3, 2, [](sim::Cluster& cluster) {
    const Store store = Store::open(sim::Cluster::kUrl);
    for (const sim::Cluster::Node& node : cluster.nodes())
      cluster.etcd().cut_off.insert(node.agent);
    cluster.etcd().cut_off.insert(&runtime::Core::here().runtime());
    for (int i = 1; i <= 20; ++i, sleep_for(50ms)) EXPECT_EQ(store.add("count", 1), i);
    cluster.etcd().cut_off.clear();
    cluster.await_calm(10s);
    EXPECT_EQ(store.get("count"), "20");
  });
}

}  // namespace
}  // namespace pippin::kv::cluster
