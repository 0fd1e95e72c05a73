// Locks on a simulated cluster, through its fail-overs.

#include <gmock/gmock.h>

#include <pippin/pippin.h>
#include <pippin/rpc/serialize.h>

#include "kv/format/lock_home.h"
#include "kv/lock/directory.h"
#include "rdma/batch.h"
#include "rdma/open/scoped_connection.h"
#include "tests/kv/on_cluster.h"
#include "tests/support/expect_error.h"

namespace pippin::kv::cluster {
namespace {

using namespace std::chrono_literals;
using test::FailsWith;

const LockOptions kBriefLocks{.lease = 400ms, .names = 100};

Instance home_instance() {
  const std::string home =
      Store::open(sim::Cluster::kUrl, {.name = std::string{kLockHomeStore}}).get("default").value();
  return rpc::decode<LockHome>(std::as_bytes(std::span{home})).node;
}

/// The running node that has the lock table, or another.
sim::Cluster::Node& node_with_table(sim::Cluster& cluster, bool has_it = true) {
  const std::string url = cluster.map().member(home_instance())->url;
  return *std::ranges::find_if(cluster.nodes(), [&](const sim::Cluster::Node& node) {
    return (node.url == url) == has_it && !node.memory->is_down;
  });
}

TEST(LocksOnACluster, AreGrantedAtOnceAndOutlastAnotherMembersCrash) {
  on_cluster(3, 2, [](sim::Cluster& cluster) {
    const Locks locks = Locks::open(sim::Cluster::kUrl, kBriefLocks);
    const std::optional<Lease> lease = locks.try_lock("a");
    ASSERT_TRUE(lease);
    cluster.crash(node_with_table(cluster, false));
    cluster.add_node();
    cluster.await_calm(10s);
    sleep_for(2s);
    EXPECT_TRUE(lease->is_valid());
    EXPECT_FALSE(Locks::open(sim::Cluster::kUrl, kBriefLocks).try_lock("a", 2s));
    EXPECT_THAT([] { Locks::open(sim::Cluster::kUrl); }, FailsWith(Errc::kIncompatible, "400 ms"));
  });
}

TEST(LocksOnACluster, ExcludeAndHaveRisingTokensWhileTheirMembersFail) {
  const auto contend = [](sim::Cluster& cluster) {
    std::vector<const Lease*> holders;
    std::uint64_t newest_token = 0;
    std::uint64_t turns = 0;
    const auto take_turns = [&] {
      const Locks locks = Locks::open(sim::Cluster::kUrl, kBriefLocks);
      for (Random& random = runtime::Core::here().random();; ++turns) {
        const Lease lease = locks.lock("a");
        EXPECT_GT(lease.token(), std::exchange(newest_token, lease.token()));
        for (const Lease* const other : holders) EXPECT_FALSE(other->is_valid());
        holders.push_back(&lease);
        const ScopeGuard leave{[&] { std::erase(holders, &lease); }};
        sleep_for(random.below(4) == 0 ? Duration{1s} : Duration{100us});
      }
    };
    FiberGroup clients;
    for (int i = 0; i < 3; ++i) clients.spawn(take_turns);
    for (int fault = 0; fault < 4; ++fault) {
      sleep_for(Duration{runtime::Core::here().random().below(1'000'000'000)});
      const Instance before = home_instance();
      sim::Cluster::Node& home = node_with_table(cluster);
      // A member that only etcd has lost goes on answering its clients.
      fault % 2 == 0 ? cluster.crash(home) : void(cluster.etcd().cut_off.insert(home.agent));
      const std::uint64_t turns_before = turns;
      sleep_for(3s);
      EXPECT_NE(home_instance(), before);
      EXPECT_GT(turns, turns_before + 1);
      cluster.etcd().cut_off.clear();
      if (fault % 2 == 0) cluster.add_node();
      cluster.await_calm(10s);
    }
    clients.cancel();
    clients.join();
  };
  for (std::uint64_t seed = 1; seed <= 6; ++seed) on_cluster(3, 2, contend, seed);
}

TEST(LocksOnACluster, HaveRisingTokensAfterAHomeWhoseStampsWereAheadOfTheClock) {
  on_cluster(3, 2, [](sim::Cluster& cluster) {
    const Locks locks = Locks::open(sim::Cluster::kUrl, kBriefLocks);
    sim::Cluster::Node& home = node_with_table(cluster);
    {
      // A member that has had the table before still has its stamps.
      const rdma::ScopedConnection connection{home.url, {}};
      const LockDirectory directory{*connection, kBriefLocks};
      const LockWord used = LockWord{}.reserving(std::uint64_t{1} << 40);
      rdma::compare_and_swap(*connection,
                             directory.read_window(directory.hash_of_name("a"))[0].word(), 0,
                             used.bits());
    }
    const std::uint64_t before = locks.lock("a").token();
    cluster.crash(home);
    EXPECT_GT(locks.lock("a").token(), before);
  });
}

TEST(LocksOnACluster, KeepACallersDeadlineThroughAFailOver) {
  on_cluster(3, 2, [](sim::Cluster& cluster) {
    const Locks locks = Locks::open(sim::Cluster::kUrl, kBriefLocks);
    cluster.crash(node_with_table(cluster));
    int refusals = 0;
    for (Time asked = Clock::now(); !locks.try_lock("a", 2ms); asked = Clock::now()) {
      ASSERT_LE(Clock::now() - asked, 2'100us);
      ASSERT_LT(++refusals, 1'000);
    }
    EXPECT_GT(refusals, 100);
  });
}

TEST(LocksOnACluster, EndTheLeaseOfAHolderThatReachesOnlyTheFormerHome) {
  on_cluster(3, 3, [](sim::Cluster& cluster) {
    const Locks locks = Locks::open(sim::Cluster::kUrl, kBriefLocks);
    const Lease lease = locks.lock("a");
    cluster.etcd().cut_off.insert(node_with_table(cluster).agent);
    cluster.etcd().cut_off.insert(&runtime::Core::here().runtime());
    sleep_for(1s);
    EXPECT_FALSE(lease.is_valid());
    EXPECT_THAT([&] { return locks.try_lock("b"); }, FailsWith(Errc::kUnavailable, "lock table"));
    cluster.etcd().cut_off.clear();
    EXPECT_GT(locks.lock("a").token(), lease.token());
    EXPECT_FALSE(lease.is_valid());
  });
}

}  // namespace
}  // namespace pippin::kv::cluster
