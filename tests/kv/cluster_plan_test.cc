// The parts of a cluster that need no network: its plan, map, URL and leases.

#include <gmock/gmock.h>

#include "kv/cluster/client/prober.h"
#include "kv/cluster/map/cluster_state.h"
#include "kv/cluster/map/plan.h"
#include "kv/cluster/map/reachability.h"
#include "rdma/node/leases.h"
#include "tests/support/expect_error.h"

namespace pippin::kv::cluster {
namespace {

using namespace std::chrono_literals;
using test::FailsWith;

Map new_map(unsigned copies, std::size_t partitions) {
  return {7, 1, copies, 2'000, {}, std::vector<Partition>(partitions)};
}

/// Plans until the map stops changing, with every node finishing its repairs immediately.
Map settled(Map map, std::span<const Instance> up) {
  for (;;) {
    std::vector<MemberStatus> present;
    for (const Instance node : up)
      present.push_back({node, fmt::format("tcp://n{}:1", node), map.version});
    Map next = plan(map, present);
    if (next == map) return map;
    ++next.version;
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

TEST(ClusterPlan, MakesACopyOnlyOfARepairedLearnerWhateverHappens) {
  for (std::uint64_t seed = 0; seed < 200; ++seed) {
    Random random{seed};
    Map map = settled(new_map(1 + seed % 3, 8), std::array<Instance, 2>{1, 2});
    for (int step = 0; step < 40; ++step, ++map.version) {
      std::vector<MemberStatus> present;
      for (Instance node = 1; node <= 5; ++node) {
        if (random.below(5) != 0)
          present.push_back(
              {node, fmt::format("tcp://n{}:1", node), map.version - random.below(8) / 7});
      }
      map.members[random.below(map.members.size())].is_draining = random.below(3) == 0;
      const Map next = Map::parse(plan(map, present).to_bytes());
      const auto has_repaired = [&](Instance node, std::uint64_t since) {
        const auto found = std::ranges::find(present, node, &MemberStatus::instance);
        return found != present.end() && found->repaired >= since;
      };
      for (std::size_t i = 0; i < 8; ++i) {
        const Partition& was = map.partitions[i];
        const Partition& is = next.partitions[i];
        ASSERT_FALSE(is.copies.empty()) << seed;
        ASSERT_EQ(is.term != was.term, is.copies[0] != was.copies[0]) << seed;
        for (const Instance node : is.copies) {
          const auto learner = std::ranges::find(was.learners, node, &Learner::node);
          ASSERT_TRUE(was.has_copy(node) ||
                      (learner != was.learners.end() && has_repaired(node, learner->since) &&
                       has_repaired(was.copies[0], learner->since)))
              << seed;
          ASSERT_EQ(next.is_up(node), next.is_served(is)) << seed;
        }
      }
      map = next;
    }
  }
}

/// Members 1, 2 and so on, of these sizes in MiB.
std::vector<MemberStatus> members_of(std::span<const std::uint64_t> sizes, std::uint64_t repaired) {
  std::vector<MemberStatus> present;
  for (const std::uint64_t size : sizes) {
    const Instance node = present.size() + 1;
    present.push_back({.instance = node,
                       .url = fmt::format("tcp://n{}:1", node),
                       .repaired = repaired,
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
    for (int step = 0; step < 4; ++step, ++map.version)
      map = plan(map, members_of(sizes, map.version));
    EXPECT_EQ(Health::of(map).state(), "healthy");
    for (Instance node = 1; node <= sizes.size(); ++node)
      EXPECT_LE(Load::of(map, node).copies, shares[node - 1] * 27 / 25) << sizes[0] << ", " << node;
  }
}

TEST(ClusterPlan, FinishesARepairThatManyNewMapsInterrupt) {
  Map map = settled(new_map(2, 64), std::array<Instance, 3>{1, 2, 3});
  const std::uint64_t walk_begins = map.version + 1;
  for (int step = 0; step < 9;
       ++step, ++map.version) {  // The third node comes and goes, and never finishes a repair.
    std::vector<MemberStatus> present = members_of(std::array<std::uint64_t, 3>{}, 0);
    if (step % 2 == 0) present.pop_back();
    if (step == 8) present[0].repaired = present[1].repaired = walk_begins;
    map = plan(map, present);
  }
  EXPECT_EQ(Health::of(map).short_of_copies, 0U);
}

TEST(ClusterPlan, HoldsBackOnlyThePartitionThatCouldNotBeCopied) {
  Map map = settled(new_map(2, 8), std::array<Instance, 1>{1});
  std::vector<MemberStatus> present = members_of(std::array<std::uint64_t, 2>{}, map.version + 1);
  map = plan(map, members_of(std::array<std::uint64_t, 2>{}, 0));
  ++map.version;
  present[0].unrepaired = {5};
  map = plan(map, present);
  for (std::size_t i = 0; i < 8; ++i) EXPECT_EQ(map.partitions[i].copies.size(), i == 5 ? 1U : 2U);
}

TEST(ClusterPlan, LeavesOutAMemberThatMostCannotReachUnlessItHasALastCopy) {
  const Map map = settled(new_map(2, 8), std::array<Instance, 3>{1, 2, 3});
  const auto left = [](const Map& of, const std::vector<MemberStatus>& present,
                       const std::vector<Complaint>& complaints) {
    std::vector<Instance> nodes;
    for (const MemberStatus& each : reachable_among(of, present, complaints))
      nodes.push_back(each.instance);
    return nodes;
  };
  std::vector<MemberStatus> present = members_of(std::array<std::uint64_t, 3>{}, 0);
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
  EXPECT_EQ(ClusterUrl::parse(" ETCD://a:1, [::1]:2,3/Prod-1/\r\n").to_string(),
            "etcd://a:1,[::1]:2,127.0.0.1:3/Prod-1");
  for (const char* const url : {"etcd://a:1", "etcd://a/b", "etcd:///b", "etcd://a:1/b/c",
                                "tcp://a:1/b", "etcd://a:1,/b", "etcd://u@a:1/b"}) {
    EXPECT_THAT([&] { ClusterUrl::parse(url); },
                FailsWith(Errc::kInvalidArgument, "HOST:PORT/NAME"))
        << url;
  }
}

TEST(NodeLeases, OpenAMapVersionOnlyWhenNoEarlierOneCanBeInUse) {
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

}  // namespace
}  // namespace pippin::kv::cluster
