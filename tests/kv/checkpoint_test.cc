// A node's own checkpoints, in the simulator. Real processes are in tests/apps/serve.

#include <gmock/gmock.h>

#include <pippin/pippin.h>

#include "testing/sim/cluster.h"
#include "tests/support/expect_error.h"

namespace pippin::kv {
namespace {

using namespace std::chrono_literals;

TEST(Checkpoints, BringBackRawAreasAtTheirAddressesAndEveryKindOfStore) {
  runtime::Simulation simulation{1};
  sim::Cluster site{simulation, {0, 100ms, 0, 8 * kMiB, {.max_clients = 64}, 1s}};
  site.launch(1, [&] {
    const std::string url = site.add_node().url;
    site.await_calm(1s);
    rdma::Extent area;
    {
      Store::open(url, {.name = "array", .index = "array", .keys = 100}).put("7", "seven");
      const auto memory = rdma::RemoteMemory::open(url);
      area = memory.area("counter", 64);
      Store::open(url, {.name = "cache", .index = "tree", .evict = true}).put("key", "value");
      sleep_for(2s);
      memory.fetch_and_add(area.start, 42);
      sleep_for(2s);
    }
    site.crash(site.nodes()[0]);
    site.restart(site.nodes()[0]);
    site.await_calm(1s);

    const auto memory = rdma::RemoteMemory::open(url);
    EXPECT_EQ(memory.area("counter", 64).start, area.start);
    EXPECT_EQ(memory.read_word(area.start), 42U);
    const Store array = Store::open(url, {.name = "array"});
    EXPECT_EQ(array.get("7"), "seven");
    EXPECT_EQ(array.description().keys, 100U);
    const Store cache = Store::open(url, {.name = "cache"});
    EXPECT_EQ(cache.get("key"), "value");
    EXPECT_TRUE(cache.description().evicts && cache.description().ordered);
    site.nodes()[1].is_leaving = true;
  });
  simulation.run(Time{1min});
  EXPECT_TRUE(site.check_runtimes());
}

/// Fills a node, or with `copies` a cluster, with ever smaller values, and makes it crash.
void expect_a_full_node_to_come_back(std::uint64_t seed, unsigned copies) {
  runtime::Simulation simulation{seed};
  sim::Cluster site{simulation,
                    {copies,
                     100ms,
                     8,
                     3 * kMiB,
                     {.network = rdma::sim::Settings::Network::kInstant, .max_clients = 64},
                     1s}};
  site.launch(1, [&] {
    const std::string node = site.add_node().url;
    const std::string url = copies != 0 ? std::string{sim::Cluster::kUrl} : node;
    site.await_calm(1s);
    std::uint64_t stored = 0;
    {
      const Store store = Store::open(url, {.index = seed % 8 == 0 ? "tree" : "hash"});
      // With some of these sizes, the tables of the hash index are about to split.
      for (const std::size_t size :
           {seed % 5 == 0 ? 9'000 * (seed % 41 + 1) : 100 + 16 * (seed % 47), std::size_t{1}}) {
        const auto put_all = [&] {
          for (;; ++stored) store.put(std::to_string(stored), std::string(size, 'v'));
        };
        EXPECT_THAT(put_all, test::FailsWith(Errc::kFull, "no room"));
      }
      sleep_for(3s);
    }
    site.crash(site.nodes()[0]);
    site.restart(site.nodes()[0]);
    site.await_calm(10s);
    SCOPED_TRACE(seed);
    EXPECT_EQ(Store::open(url).size(), stored);
    EXPECT_TRUE(Store::open(url).expire("0", 1h));
    site.nodes()[1].is_leaving = true;
  });
  simulation.run(Time{1min});
  EXPECT_TRUE(site.check_runtimes());
}

TEST(Checkpoints, OfAFullNodeFitInTheSameMemory) {
  for (std::uint64_t seed = 1; seed <= 60; ++seed) expect_a_full_node_to_come_back(seed, 0);
}

TEST(Checkpoints, OfAFullMemberFitInTheSameMemory) {
  for (std::uint64_t seed = 1; seed <= 40; ++seed) expect_a_full_node_to_come_back(seed, 1);
}

}  // namespace
}  // namespace pippin::kv
