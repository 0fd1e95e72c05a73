// The parts of a cluster, and whole ones in the simulator. Real ones are in tests/apps/serve.

#include "apps/sim/cluster.h"

#include <gmock/gmock.h>

#include "kv/cluster/plan.h"
#include "kv/share.h"
#include "rdma/node/leases.h"
#include "runtime/metrics.h"
#include "tests/kv/against_a_map.h"
#include "tests/support/expect_error.h"

namespace pippin::kv::cluster {
namespace {

using namespace std::chrono_literals;
using test::FailsWith;

Map new_map(unsigned copies, std::size_t partitions) {
  return {7, 1, copies, 2'000, {}, std::vector<Partition>(partitions)};
}

/// Plans, with every node mending at once, until nothing changes.
Map settled(Map map, std::span<const Instance> up) {
  for (;;) {
    std::vector<Presence> present;
    for (const Instance node : up)
      present.push_back({node, fmt::format("tcp://n{}:1", node), map.epoch});
    Map next = plan(map, present);
    if (next == map) return map;
    ++next.epoch;
    map = std::move(next);
  }
}

TEST(ClusterPlan, SpreadsEvenlyAndMovesLittleForANewNode) {
  std::vector<Instance> up;
  for (Instance node = 1; node <= 16; ++node) up.push_back(node);
  const Map before = settled(new_map(2, 1024), up);
  for (const Instance node : up) {
    EXPECT_LE(Load::of(before, node).primaries, 67U);
    EXPECT_LE(Load::of(before, node).copies, 135U);
  }
  up.push_back(17);
  const Map after = settled(before, up);
  std::size_t moved = 0;
  for (std::size_t i = 0; i < 1024; ++i) {
    for (const Instance node : after.partitions[i].copies)
      moved += before.partitions[i].has_copy(node) ? 0 : 1;
  }
  EXPECT_LT(moved, 2 * Load::of(after, 17).copies);
}

TEST(ClusterPlan, MakesACopyOnlyOfAMendedLearnerWhateverHappens) {
  for (std::uint64_t seed = 0; seed < 200; ++seed) {
    Random random{seed};
    Map map = settled(new_map(1 + seed % 3, 8), std::array<Instance, 2>{1, 2});
    for (int step = 0; step < 40; ++step, ++map.epoch) {
      std::vector<Presence> present;
      for (Instance node = 1; node <= 5; ++node) {
        if (random.below(5) != 0)
          present.push_back(
              {node, fmt::format("tcp://n{}:1", node), map.epoch - random.below(8) / 7});
      }
      map.members[random.below(map.members.size())].is_draining = random.below(3) == 0;
      const Map next = Map::parse(plan(map, present).to_bytes());
      const bool is_mended = std::ranges::all_of(map.members, [&](const Member& member) {
        return !member.is_up || std::ranges::any_of(present, [&](const Presence& each) {
          return each.instance == member.instance && each.mended == map.epoch;
        });
      });
      for (std::size_t i = 0; i < 8; ++i) {
        const Partition& was = map.partitions[i];
        const Partition& is = next.partitions[i];
        ASSERT_FALSE(is.copies.empty()) << seed;
        ASSERT_EQ(is.term != was.term, is.copies[0] != was.copies[0]) << seed;
        for (const Instance node : is.copies) {
          ASSERT_TRUE(was.has_copy(node) || (was.has_learner(node) && is_mended)) << seed;
          ASSERT_EQ(next.is_up(node), next.is_served(is)) << seed;
        }
      }
      map = next;
    }
  }
}

TEST(ClusterMap, ThatIsDamagedIsRefusedOrStillSound) {
  const std::string bytes = settled(new_map(2, 4), std::array<Instance, 3>{1, 2, 3}).to_bytes();
  Random random{1};
  for (int i = 0; i < 3'000; ++i) {
    std::string damaged =
        bytes.substr(0, i % 4 == 0 ? 1 + random.below(bytes.size()) : bytes.size());
    damaged[random.below(damaged.size())] = static_cast<char>(random.next());
    try {
      const Map map = Map::parse(damaged);
      EXPECT_EQ(Map::parse(plan(map, {}).to_bytes()).id, map.id);
    } catch (const Error& error) {
      EXPECT_TRUE(error.code() == Errc::kCorrupt || error.code() == Errc::kIncompatible)
          << error.what();
    }
  }
  EXPECT_THAT([] { Map::parse("PIPNMAP\x02"); }, FailsWith(Errc::kIncompatible, "format 2"));
}

TEST(ClusterUrl, IsReadAsPeopleWriteIt) {
  EXPECT_EQ(Locator::parse(" ETCD://a:1, [::1]:2,3/Prod-1/\r\n").to_string(),
            "etcd://a:1,[::1]:2,127.0.0.1:3/Prod-1");
  for (const char* const url : {"etcd://a:1", "etcd://a/b", "etcd:///b", "etcd://a:1/b/c",
                                "tcp://a:1/b", "etcd://a:1,/b", "etcd://u@a:1/b"}) {
    EXPECT_THAT([&] { Locator::parse(url); }, FailsWith(Errc::kInvalidArgument, "HOST:PORT/NAME"))
        << url;
  }
}

TEST(NodeLeases, OpenAnEpochOnlyWhenNoEarlierOneCanBeInUse) {
  using enum rdma::LeaseVerdict;
  constexpr rdma::ClientId kOld{0, 1};
  constexpr rdma::ClientId kNew{1, 1};
  rdma::Leases leases;
  std::vector<unsigned> expelled;
  leases.expel = [&](rdma::ClientId client) { expelled.push_back(client.index); };
  EXPECT_EQ(leases.renew(kOld, 1, 2s, Time{10s}), kOpen);
  EXPECT_EQ(leases.renew(kNew, 2, 2s, Time{11s}), kWaiting);
  EXPECT_EQ(leases.renew(kOld, 1, 2s, Time{11s}), kBehind);
  EXPECT_EQ(leases.renew(kNew, 2, 2s, Time{12s}), kWaiting);
  EXPECT_THAT(expelled, testing::ElementsAre(0));
  leases.outlive(kOld);
  EXPECT_EQ(leases.renew(kNew, 2, 2s, Time{12s}), kOpen);

  leases.outlive(kNew);
  EXPECT_EQ(leases.renew(kOld, 3, 2s, Time{13s}), kWaiting);
  EXPECT_EQ(leases.renew(kOld, 3, 2s, Time{14s}), kOpen);
  leases.renew(kOld, 0, {}, Time{14s});
  EXPECT_EQ(leases.renew(kNew, 4, 2s, Time{14s}), kOpen);
}

void on_cluster(unsigned nodes, unsigned copies, FunctionRef<void(sim::Cluster&)> work,
                std::uint64_t seed = 1) {
  runtime::Simulation simulation{seed};
  sim::Cluster cluster{simulation, {copies, 100ms, 64, 8 * kMiB, {.max_clients = 64}}};
  cluster.launch(1, [&] {
    const auto dismiss = [](sim::Cluster* all) {
      for (sim::Cluster::Node& node : all->nodes()) node.is_leaving = true;
    };
    const std::unique_ptr<sim::Cluster, decltype(dismiss)> at_the_end{&cluster, dismiss};
    for (unsigned i = 0; i < nodes; ++i) cluster.add_node();
    cluster.await_calm(10s);
    work(cluster);
  });
  simulation.run(Time{10min});
  EXPECT_TRUE(cluster.check_runtimes());
}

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

TEST(SimulatedCluster, RefusesAWriteWhenFullAndThenErases) {
  on_cluster(2, 2, [](sim::Cluster&) {
    const Store store = Store::open(sim::Cluster::kUrl);
    const std::string value(100'000, 'v');
    int key = 0;
    EXPECT_THAT(
        [&] {
          while (key < 100) store.put(std::to_string(++key), value);
        },
        FailsWith(Errc::kFull, "no room"));
    EXPECT_EQ(store.get(std::to_string(key)), std::nullopt);
    while (--key != 0) EXPECT_TRUE(store.erase(std::to_string(key)));
    store.put("again", value);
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
    constexpr Agreement::Lease kOfFirstNode = 1;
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
