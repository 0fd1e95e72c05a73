// A node's own checkpoints, in the simulator. Real processes are in tests/apps/serve.

#include <gmock/gmock.h>

#include <pippin/pippin.h>

#include "apps/sim/cluster.h"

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

}  // namespace
}  // namespace pippin::kv
