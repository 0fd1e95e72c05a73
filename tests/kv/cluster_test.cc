// The parts of a cluster, and whole ones in the simulator. Real ones are in tests/apps/serve.

#include "apps/sim/cluster.h"

#include <gmock/gmock.h>

#include "kv/cluster/plan.h"
#include "kv/cluster/reachability.h"
#include "kv/share.h"
#include "kv/txn/locker.h"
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
      const auto has_mended = [&](Instance node, std::uint64_t since) {
        const auto found = std::ranges::find(present, node, &Presence::instance);
        return found != present.end() && found->mended >= since;
      };
      for (std::size_t i = 0; i < 8; ++i) {
        const Partition& was = map.partitions[i];
        const Partition& is = next.partitions[i];
        ASSERT_FALSE(is.copies.empty()) << seed;
        ASSERT_EQ(is.term != was.term, is.copies[0] != was.copies[0]) << seed;
        for (const Instance node : is.copies) {
          const auto learner = std::ranges::find(was.learners, node, &Learner::node);
          ASSERT_TRUE(was.has_copy(node) ||
                      (learner != was.learners.end() && has_mended(node, learner->since) &&
                       has_mended(was.copies[0], learner->since)))
              << seed;
          ASSERT_EQ(next.is_up(node), next.is_served(is)) << seed;
        }
      }
      map = next;
    }
  }
}

/// Members 1, 2 and so on, of these sizes in MiB.
std::vector<Presence> members_of(std::span<const std::uint64_t> sizes, std::uint64_t mended) {
  std::vector<Presence> present;
  for (const std::uint64_t size : sizes) {
    const Instance node = present.size() + 1;
    present.push_back({.instance = node,
                       .url = fmt::format("tcp://n{}:1", node),
                       .mended = mended,
                       .memory = size * kMiB});
  }
  return present;
}

TEST(ClusterPlan, GivesSharesByTheSizesOfTheNodes) {
  using Numbers = std::vector<std::uint64_t>;
  const std::vector<std::pair<Numbers, Numbers>> sizes_and_shares{
      {{64, 64, 64, 16}, {630, 630, 630, 158}},
      {{1024, 1024, 65536}, {512, 512, 1024}},
      {{1000, 1000, 1800}, {539, 539, 970}},
      {{512, 1024, 2048, 4096, 4096}, {89, 178, 356, 712, 712}},
      {{1024, 1024, 1024, 4}, {683, 683, 683, 0}}};
  for (const auto& [sizes, shares] : sizes_and_shares) {
    Map map = new_map(2, 1024);
    for (int step = 0; step < 4; ++step, ++map.epoch) map = plan(map, members_of(sizes, map.epoch));
    EXPECT_EQ(Health::of(map).state(), "healthy");
    for (Instance node = 1; node <= sizes.size(); ++node)
      EXPECT_LE(Load::of(map, node).copies, shares[node - 1] * 27 / 25) << sizes[0] << ", " << node;
  }
}

TEST(ClusterPlan, FinishesARepairThatManyEpochsInterrupt) {
  Map map = settled(new_map(2, 64), std::array<Instance, 3>{1, 2, 3});
  const std::uint64_t walk_begins = map.epoch + 1;
  for (int step = 0; step < 9; ++step, ++map.epoch) {  // The third comes and goes, and never mends.
    std::vector<Presence> present = members_of(std::array<std::uint64_t, 3>{}, 0);
    if (step % 2 == 0) present.pop_back();
    if (step == 8) present[0].mended = present[1].mended = walk_begins;
    map = plan(map, present);
  }
  EXPECT_EQ(Health::of(map).short_of_copies, 0U);
}

TEST(ClusterPlan, HoldsBackOnlyThePartitionThatCouldNotBeCopied) {
  Map map = settled(new_map(2, 8), std::array<Instance, 1>{1});
  std::vector<Presence> present = members_of(std::array<std::uint64_t, 2>{}, map.epoch + 1);
  map = plan(map, members_of(std::array<std::uint64_t, 2>{}, 0));
  ++map.epoch;
  present[0].unmended = {5};
  map = plan(map, present);
  for (std::size_t i = 0; i < 8; ++i) EXPECT_EQ(map.partitions[i].copies.size(), i == 5 ? 1U : 2U);
}

TEST(ClusterPlan, LeavesOutAMemberThatMostCannotReachUnlessItHasALastCopy) {
  const Map map = settled(new_map(2, 8), std::array<Instance, 3>{1, 2, 3});
  const auto left = [](const Map& of, const std::vector<Presence>& present,
                       const std::vector<Complaint>& complaints) {
    std::vector<Instance> nodes;
    for (const Presence& each : reachable_among(of, present, complaints))
      nodes.push_back(each.instance);
    return nodes;
  };
  std::vector<Presence> present = members_of(std::array<std::uint64_t, 3>{}, 0);
  present[2].clients = 1;
  EXPECT_THAT(left(map, present, {{{3}}}), testing::ElementsAre(1, 2, 3));
  EXPECT_THAT(left(map, present, {{{3}}, {{3}}}), testing::ElementsAre(1, 2));
  present[2].unreachable = {1, 2};
  EXPECT_THAT(left(map, present, {}), testing::ElementsAre(1, 2, 3));
  present[0].unreachable = present[1].unreachable = {3};
  EXPECT_THAT(left(map, present, {}), testing::ElementsAre(1, 2));
  EXPECT_THAT(left(settled(new_map(1, 8), std::array<Instance, 3>{1, 2, 3}), present, {}),
              testing::ElementsAre(1, 2, 3));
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
  EXPECT_THAT([] { Map::parse("PIPNMAP\x03"); }, FailsWith(Errc::kIncompatible, "format 3"));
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
                std::uint64_t seed = 1, std::optional<Duration> checkpoint_period = {}) {
  runtime::Simulation simulation{seed};
  sim::Cluster cluster{simulation,
                       {copies, 100ms, 64, 8 * kMiB, {.max_clients = 64}, checkpoint_period}};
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

/// Leaves no room for a value of this size.
int fill(const Store& store, std::size_t size, const std::string& prefix = "") {
  int count = 0;
  const auto put_all = [&] {
    for (; count < 100'000; ++count)
      store.put(prefix + std::to_string(count), std::string(size, 'v'));
  };
  EXPECT_THAT(put_all, FailsWith(Errc::kFull, "no room"));
  return count;
}

/// Fills one node with a store of its own, so that only the followers of some keys are full.
void fill_node(const sim::Cluster::Node& node) {
  const Store own = Store::open(node.url);
  fill(own, 50'000, "large");
  fill(own, 500, "small");
}

TEST(SimulatedCluster, CommitsNoValueThatAFullFollowerCannotTake) {
  on_cluster(2, 2, [](sim::Cluster& cluster) {
    const Store store = Store::open(sim::Cluster::kUrl);
    const std::string large(200'000, 'v');
    for (int key = 0; key < 8; ++key) store.put(std::to_string(key), key < 4 ? "small" : large);
    fill_node(cluster.nodes()[1]);
    for (int number = 0; number < 8; ++number) {
      const std::string key = std::to_string(number);
      const auto before = store.get(key);
      EXPECT_THAT([&] { store.modify(key, [&](auto) { return large + '!'; }); },
                  FailsWith(Errc::kFull, "no room"));
      if (number < 4) {
        EXPECT_TRUE(store.expire(key, 1h));
      } else {
        EXPECT_THAT([&] { store.expire(key, 1h); }, FailsWith(Errc::kFull, "no room"));
      }
      EXPECT_EQ(store.get(key), before);
    }
  });
}

TEST(SimulatedCluster, ReadsAndErasesKeysThatATransactionHoldsWhenThereIsNoRoomToReleaseThem) {
  on_cluster(2, 2, [](sim::Cluster& cluster) {
    const Store store = Store::open(sim::Cluster::kUrl);
    const std::string large(200'000, 'v');
    store.multi_put({{"a", large}, {"b", large}});
    std::unique_ptr<Locker> run = Share::of(store).open_locker(1ms);
    for (const char* const key : {"a", "b"})
      ASSERT_TRUE(run->hold(key, Locker::Manner::kWait, {}, nullptr));
    fill_node(cluster.nodes()[1]);
    EXPECT_EQ(store.get("b"), large);
    EXPECT_EQ(store.get("a"), large);
    EXPECT_THAT([&] { store.put("b", "new"); }, FailsWith(Errc::kFull, "no room"));
    cluster.crash(cluster.nodes()[0]);
    EXPECT_TRUE(store.erase("b"));
    EXPECT_FALSE(run->commit(std::array{Locker::Change{0, "late"}}));
    run.reset();
    EXPECT_EQ(store.get("a"), large);
  });
}

TEST(SimulatedCluster, GoesOnWritingWhenTheSurvivorsHaveNoRoomForAllCopies) {
  on_cluster(3, 2, [](sim::Cluster& cluster) {
    const Store store = Store::open(sim::Cluster::kUrl);
    const std::string value(10'000, 'v');
    for (int key = 0; key < 850; ++key) store.put(std::to_string(key), value);
    cluster.crash(cluster.nodes()[2]);
    for (int i = 0; i < 1'700; ++i, sleep_for(1ms)) store.put(std::to_string(i % 850), value);
    cluster.await_calm(10s);
    EXPECT_EQ(Health::of(cluster.map()).state(), "degraded");
    cluster.add_node(32 * kMiB);
    cluster.await_calm(10s);
    EXPECT_EQ(Health::of(cluster.map()).state(), "healthy");
    EXPECT_EQ(store.size(), 850U);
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
    const std::uint64_t epoch = cluster.map().epoch;
    sleep_for(2s);
    EXPECT_EQ(cluster.map().epoch, epoch);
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
