// What operations and reclamation cost in the simulator, in verbs, round trips and bytes.

#include <gmock/gmock.h>

#include <pippin/pippin.h>

#include "kv/node/client.h"
#include "kv/store/open.h"
#include "rdma/sim/memory_node.h"
#include "tests/kv/on_cluster.h"

namespace pippin::kv {
namespace {

using namespace std::chrono_literals;

TEST(HomeBuckets, HoldNineKeysInTen) {
  run({.cores = 1}, [] {
    constexpr int kKeys = 200'000;
    const Store store = Store::open("shm://", {.memory = 64 * kMiB});
    const auto verbs_per_get = [&](int first) {
      const std::uint64_t before = store.statistics().verbs;
      for (int key = first; key < first + kKeys; ++key) store.get(std::to_string(key));
      return static_cast<double>(store.statistics().verbs - before) / kKeys;
    };
    for (int key = 0; key < kKeys; ++key) store.put(std::to_string(key), "value");
    EXPECT_LT(verbs_per_get(0), 2.3);
    EXPECT_LT(verbs_per_get(kKeys), 2.3);  // Among misses, the home bucket is not read first.
  });
}

// The second key takes the first one's slot, and after enough overwrites its chunk and its word
// too.
TEST(OneTripOverwrites, NeverHitAKeyThatHasTakenOverTheSlot) {
  run({.simulation_seed = 1}, [] {
    const Store first = Store::open("sim://node", {.memory = 4 * kMiB});
    const Store second = Store::open("sim://node");
    Context& context = backend_of(second).sole_client()->context();
    const auto seen_at = [&](const std::string& text) {
      const Pin pin{context.heap.reclaimer()};
      Probe probe{context.connection};
      context.index->find(context.key_of(text), Part::kKey, probe);
      return probe.snapshot();
    };
    second.put("victim", "old");
    ASSERT_EQ(first.get("victim"), "old");
    const SlotSnapshot remembered = seen_at("victim");
    second.erase("victim");
    std::string heir;
    for (int i = 0; heir.empty(); ++i) {
      const std::string text = std::to_string(1'000'000 + i);
      if (fingerprint_of(context.key_of(text)) == remembered.word.fingerprint() &&
          seen_at(text).slot == remembered.slot)
        heir = text;
    }
    for (int i = 0; seen_at(heir).word.chunk() != remembered.word.chunk(); ++i, sleep_for(3ms)) {
      ASSERT_LT(i, 100);
      second.put(heir, "new");
    }
    first.put("victim", "back");
    EXPECT_EQ(second.get(heir), "new");
    EXPECT_EQ(second.get("victim"), "back");
  });
}

TEST(Replication, OfALoneOverwriteTakesFourRoundTrips) {
  for (const unsigned copies : {2U, 3U}) {
    cluster::on_cluster(3, copies, [](sim::Cluster&) {
      const Store store = Store::open(sim::Cluster::kUrl, {.cache_bytes = 0});
      Histogram latencies;
      for (int round = 0; round < 2; ++round) {
        for (int key = 0; key < 100; ++key) {
          const Time start = Clock::now();
          store.put(std::to_string(key), "value");
          if (round == 1)
            latencies.record(static_cast<std::uint64_t>((Clock::now() - start).count()));
        }
      }
      EXPECT_LT(latencies.percentile(50), 13'000U);
    });
  }
}

/// Counts the bytes on the wire of the verbs on a node's areas, which lie above its records.
class AreaTraffic final : public rdma::sim::Observer {
 public:
  explicit AreaTraffic(rdma::RemoteAddress heap_end) : heap_end_{heap_end} {}

  void on_effect(rdma::sim::Link& /*sender*/, const rdma::Verb& verb) override {
    constexpr std::uint64_t kLargestHeaders = 110;
    if (!(verb.remote < heap_end_)) bytes += kLargestHeaders + verb.length;
  }

  std::uint64_t bytes = 0;

 private:
  rdma::RemoteAddress heap_end_;
};

class ReclamationAmong : public testing::TestWithParam<unsigned> {};

TEST_P(ReclamationAmong, BusyCoresTakesUnderAPercentOfTheLink) {
  constexpr Duration kWindow = 300ms;
  constexpr std::uint64_t kMemory = 4 * kGiB;
  const unsigned per_runtime = std::min(GetParam(), 512U);
  runtime::Simulation simulation{1};
  const auto node =
      std::make_shared<rdma::sim::MemoryNode>(simulation, kMemory, rdma::sim::Settings{});
  AreaTraffic traffic{{kMemory / 8 * 7}};
  bool is_over = false;
  unsigned started = 0;
  std::uint64_t most_retired = 0;
  const auto work = [&] {
    const runtime::PerCore<Client> clients{
        "a store",
        client_starter(node,
                       {.index = "array", .keys = 8, .sync = "optimistic", .cache_bytes = 0})};
    on_each_core([&] {
      Client& client = clients.here();
      ++started;
      while (!is_over) {
        sleep_for(2ms);
        // Stands for a write: the verbs of a real one would be counted too.
        const Pin pin{client.heap().reclaimer()};
        Reservation room{client.heap()};
        if (room.obtain(SizeClass::at_least(64))) client.heap().reclaimer().retire(room.release());
        most_retired = std::max(most_retired, client.heap().reclaimer().retired_bytes());
      }
    });
  };
  for (unsigned cores = 0; cores < GetParam(); cores += per_runtime)
    simulation.add_runtime({.cores = per_runtime}).launch(work);
  Time now{};
  while (started < GetParam() && now < Time{10s}) simulation.run(now += 10ms);
  ASSERT_EQ(started, GetParam());
  simulation.run(now += kWindow);
  most_retired = 0;
  node->observers().push_back(&traffic);
  simulation.run(now + kWindow);
  node->observers().clear();
  const std::uint64_t held = most_retired;
  is_over = true;
  simulation.run();

  const double gigabits =
      static_cast<double>(8 * traffic.bytes) / static_cast<double>(kWindow.count());
  RecordProperty("gigabits", std::to_string(gigabits));
  EXPECT_GT(gigabits, 0.01);
  EXPECT_LT(gigabits, rdma::sim::NicFigures{}.gigabits / 100);
  EXPECT_LT(held, 64U * 125);  // What a core retires in a quarter of a second.
}

INSTANTIATE_TEST_SUITE_P(Some, ReclamationAmong, testing::Values(32, 256));
INSTANTIATE_TEST_SUITE_P(Thousands, ReclamationAmong, testing::Values(1'024, 4'096));

}  // namespace
}  // namespace pippin::kv
