#include <set>

#include <gmock/gmock.h>

#include <pippin/pippin.h>

#include "rdma/sim/memory_node.h"
#include "tests/support/connect.h"
#include "tests/support/expect_error.h"

namespace pippin::rdma::sim {
namespace {

using namespace std::chrono_literals;
using test::FailsWith;
using Round = FunctionRef<void(Batch&, RemoteAddress)>;

struct Load {
  unsigned cores = 1;
  int fibers = 1;
  std::string url = "sim://node";
  Options options{};
};

/// How many rounds a microsecond the fibers make in all. Each round is one batch, at an address of
/// the fiber's own.
double rounds_per_us(const Load& load, Round round) {
  std::uint64_t rounds = 0;
  run({.cores = load.cores, .simulation_seed = 1}, [&] {
    on_each_core([&] {
      Connection& connection = test::connect(load.url, load.options);
      const RemoteAddress area = test::scratch_area(connection);
      FiberGroup fibers;
      for (int i = 0; i < load.fibers; ++i) {
        fibers.spawn([&, own = area + (this_core() * load.fibers + i) * kCacheLine] {
          for (Batch batch{connection}; Clock::now() < Time{600us};) {
            round(batch, own);
            batch.wait();
            rounds += Clock::now() >= Time{100us} && Clock::now() < Time{600us} ? 1 : 0;
          }
        });
      }
      fibers.join();
    });
  });
  return static_cast<double>(rounds) / 500;
}

std::uint64_t word = 0;
void read_a_word(Batch& batch, RemoteAddress at) { batch.read(at, mutable_bytes_of(word)); }
void add_to_a_word(Batch& batch, RemoteAddress at) { batch.fetch_and_add(at, 1, word); }

testing::Matcher<double> near(double figure, double share = 0.03) {
  return testing::DoubleNear(figure, figure * share);
}

// The figures are those that docs/simulator.md cites.

TEST(NicModel, GivesBackThePublishedLatencies) {
  EXPECT_THAT(1 / rounds_per_us({}, [](Batch& b, RemoteAddress a) { read_a_word(b, a); }),
              near(2.7));
  EXPECT_THAT(1 / rounds_per_us({}, [](Batch& b, RemoteAddress a) { add_to_a_word(b, a); }),
              near(2.7));

  run({.simulation_seed = 1}, [] {
    Connection& sender = test::connect("sim://node");
    Connection& receiver = test::connect("sim://node");
    Time arrived;
    receiver.messenger().listen([&](Bytes) { arrived = Clock::now(); });
    const Time sent = Clock::now();
    sender.messenger().send(receiver.membership().client, bytes_of(word));
    sleep_for(1ms);
    EXPECT_THAT(static_cast<double>((arrived - sent).count()), near(1'600));
  });
}

TEST(NicModel, GivesBackThePublishedRates) {
  const Load heavy{.cores = 64, .fibers = 16};
  EXPECT_THAT(rounds_per_us(heavy, [](Batch& b, RemoteAddress a) { read_a_word(b, a); }),
              near(111));
  EXPECT_THAT(rounds_per_us(heavy, [](Batch& b, RemoteAddress a) { b.write(a, bytes_of(word)); }),
              near(92));
  EXPECT_THAT(rounds_per_us(heavy, [](Batch& b, RemoteAddress a) { add_to_a_word(b, a); }),
              near(50));
  EXPECT_THAT(rounds_per_us(heavy, [](Batch& b, RemoteAddress) { add_to_a_word(b, {kMiB}); }),
              near(3));
}

TEST(NicModel, SlowsDownPastItsCacheOfQueuePairsAndAtAClientsOwnNic) {
  const auto read = [](Batch& b, RemoteAddress a) { read_a_word(b, a); };
  EXPECT_THAT(rounds_per_us({.cores = 256, .fibers = 4}, read), near(111));
  EXPECT_THAT(rounds_per_us({.cores = 64, .fibers = 16, .url = "sim://node?cached_pairs=3"}, read),
              near(111.0 / 2, 0.1));

  // One host's NIC holds its cores back, even if they use four nodes.
  std::uint64_t reads = 0;
  run({.cores = 128, .simulation_seed = 1}, [&] {
    on_each_core([&] {
      Connection& connection =
          test::connect(fmt::format("sim://{}?cores_per_host=128", this_core() % 4));
      for (Batch batch{connection}; Clock::now() < Time{600us};) {
        for (int i = 0; i < 16; ++i) read_a_word(batch, {0});
        batch.wait();
        reads += Clock::now() >= Time{100us} && Clock::now() < Time{600us} ? 16 : 0;
      }
    });
  });
  EXPECT_THAT(static_cast<double>(reads) / 500, near(111, 0.1));
}

TEST(NicModel, MovesLargeTransfersAtTheLinksRateLessItsHeaders) {
  std::vector<std::byte> page(16 * kKiB);
  const double gigabits_per_round = 8e-3 * static_cast<double>(page.size());
  const Load load{.cores = 4, .fibers = 4};
  EXPECT_THAT(
      gigabits_per_round * rounds_per_us(load, [&](Batch& b, RemoteAddress a) { b.read(a, page); }),
      near(98));
  EXPECT_THAT(gigabits_per_round *
                  rounds_per_us(load, [&](Batch& b, RemoteAddress a) { b.write(a, page); }),
              near(98));
}

// That measurement is of a NIC with a shorter round trip, and its thread posts a set of READs one
// by one, and then waits for them all. So does the transport here.
TEST(NicModel, GivesBackTheRatesOfOneThreadThatPostsEachRequestAlone) {
  for (const auto& [depth, published] : {std::pair{1, 0.43}, {8, 1.9}, {32, 3.4}}) {
    run({.simulation_seed = 1}, [depth = depth, published = published] {
      runtime::Core& core = runtime::Core::here();
      MemoryNode node{*runtime::Simulation::of_thread(), kMiB, {.nic = {.round_trip_ns = 2'330}}};
      const std::unique_ptr<Transport> transport = node.connect(core);
      Verb verb{};
      verb.length = sizeof word;
      verb.local = mutable_bytes_of(word).data();
      const Time start = Clock::now();
      for (int i = 0; i < depth; ++i) transport->submit({&verb, 1});
      for (std::size_t done = 0; std::cmp_less(done, depth); done += transport->reap()) yield();
      EXPECT_THAT(1e3 * depth / static_cast<double>((Clock::now() - start).count()),
                  near(published, 0.1))
          << depth;
    });
  }
}

TEST(NicModel, AllowsAQueuePairSixteenReadsPerRoundTrip) {
  const auto read = [](Batch& b, RemoteAddress a) { read_a_word(b, a); };
  EXPECT_THAT(rounds_per_us({.fibers = 100}, read), near(16 / 2.5));
  EXPECT_THAT(rounds_per_us({.fibers = 100, .url = "sim://?outstanding_reads=8"}, read),
              near(8 / 2.5));
}

TEST(NicModel, ChargesARoundTripForAFenceAndForALoweredSwapThatGuessesWrong) {
  const auto fenced = [](Batch& batch, RemoteAddress at) {
    read_a_word(batch, at);
    batch.fence();
    batch.write(at, bytes_of(word));
  };
  EXPECT_THAT(1 / rounds_per_us({}, fenced), near(5.3));
}

TEST(SendQueue, ServesThoseWhoWaitForRoomInTurn) {
  Duration longest{};
  const double rate = rounds_per_us({.fibers = 200, .options = {.queue_depth = 16}},
                                    [&](Batch& batch, RemoteAddress at) {
                                      const Time start = Clock::now();
                                      read_a_word(batch, at);
                                      batch.wait();
                                      longest = std::max(longest, Clock::now() - start);
                                    });
  EXPECT_LT(longest, 2 * 200 / rate * 1us);
}

/// The different answers that `trial` gives, in many runs on an unruly network. It is given a
/// connection and zeroed memory.
std::set<int> outcomes_of(FunctionRef<int(Connection&, RemoteAddress)> trial) {
  std::set<int> outcomes;
  run({.simulation_seed = 1}, [&] {
    Connection& connection = test::connect("sim://?network=unruly");
    const RemoteAddress area = test::scratch_area(connection);
    for (int i = 0; i < 500; ++i) outcomes.insert(trial(connection, area + i * kCacheLine));
  });
  return outcomes;
}

enum class Step { kRead, kWrite, kAdd };

/// Whether the second step of a batch can come before the first.
bool can_overtake(Step first, Step second, bool fenced = false) {
  return outcomes_of([&](Connection& connection, RemoteAddress at) {
           const std::array<std::uint64_t, 2> operands{1, 2};
           std::array<std::uint64_t, 2> seen{};
           Batch batch{connection};
           for (const std::size_t i : {0, 1}) {
             const Step step = i == 0 ? first : second;
             if (i == 1 && fenced) batch.fence();
             if (step == Step::kRead) batch.read(at, mutable_bytes_of(seen[i]));
             if (step == Step::kWrite) batch.write(at, bytes_of(operands[i]));
             if (step == Step::kAdd) batch.fetch_and_add(at, operands[i], seen[i]);
           }
           batch.wait();
           sleep_for(1s);
           if (first != Step::kWrite)
             return static_cast<int>(second == Step::kRead && first == Step::kAdd ? seen[1] == 0
                                                                                  : seen[0] != 0);
           return static_cast<int>(second == Step::kWrite ? read_word(connection, at) == 1
                                                          : seen[1] == 0);
         })
      .contains(1);
}

TEST(UnrulyNetwork, ReordersAllThatTheContractAllowsAndNoMore) {
  using enum Step;
  for (const Step second : {kRead, kWrite, kAdd}) EXPECT_FALSE(can_overtake(kWrite, second));
  EXPECT_FALSE(can_overtake(kAdd, kRead));
  for (const Step first : {kRead, kAdd}) {
    for (const Step second : {kWrite, kAdd}) {
      EXPECT_TRUE(can_overtake(first, second));
      EXPECT_FALSE(can_overtake(first, second, /*fenced=*/true));
    }
  }
}

TEST(UnrulyNetwork, CompletesAWriteBeforeItIsVisible) {
  EXPECT_THAT(outcomes_of([](Connection& connection, RemoteAddress at) {
                const std::uint64_t one = 1;
                Batch batch{connection};
                batch.write(at, bytes_of(one));
                batch.wait();
                return static_cast<int>(read_word(connection, at));
              }),
              testing::ElementsAre(0, 1));
}

TEST(UnrulyNetwork, LetsAnAtomicUndoAWriteButNeverAnotherAtomic) {
  run({.simulation_seed = 1}, [] {
    Connection& connection = test::connect("sim://node?network=unruly");
    const RemoteAddress area = test::scratch_area(connection);
    const std::uint64_t hundred = 100;
    std::set<std::uint64_t> outcomes;
    for (RemoteAddress at = area; at.offset < area.offset + 4'000; at = at + sizeof word) {
      FiberGroup racers;
      for (int i = 0; i < 2; ++i) racers.spawn([&] { fetch_and_add(connection, at, 1); });
      Batch batch{connection};
      if (at.offset % 16 == 0) batch.write(at, bytes_of(hundred));
      batch.wait_until_visible();
      racers.join();
      const std::uint64_t outcome = read_word(connection, at);
      if (at.offset % 16 == 0) outcomes.insert(outcome);
      EXPECT_TRUE(at.offset % 16 == 0 || outcome == 2) << outcome;
    }
    EXPECT_THAT(outcomes, testing::ElementsAre(2, 100, 101, 102));
  });
}

TEST(UnrulyNetwork, TearsTransfersBetweenWordsInAnyOrder) {
  const std::set<int> seen = outcomes_of([](Connection& connection, RemoteAddress at) {
    const std::array<std::uint64_t, 2> ones{UINT64_MAX, UINT64_MAX};
    std::array<std::uint64_t, 2> words{};
    Batch batch{connection};
    batch.read(at, mutable_bytes_of(words));
    batch.write(at, bytes_of(ones));
    batch.wait();
    return 100 * std::popcount(words[0]) + std::popcount(words[1]);
  });
  EXPECT_THAT(seen, testing::ElementsAre(0, 64, 6400, 6464));
}

TEST(UnrulyNetwork, LetsVerbsOfACutLinkLandOrNotUntilTheFence) {
  std::set<std::uint64_t> outcomes;
  run({.simulation_seed = 1}, [&] {
    runtime::Core& core = runtime::Core::here();
    const auto node = std::make_shared<MemoryNode>(*runtime::Simulation::of_thread(), 8 * kMiB,
                                                   Settings::parse("network=unruly"));
    auto& witness = core.start<Connection>(core, node, Options{});
    for (int i = 0; i < 20; ++i) {
      const RemoteAddress at = test::scratch_area(witness) + i * kCacheLine;
      auto& victim = core.start<Connection>(core, node, Options{});
      const ClientId id = victim.membership().client;
      spawn([&] {
        sleep_for(100ns);
        node->link_at(id.index)->cut(2us);
      });
      EXPECT_THAT([&] { fetch_and_add(victim, at, 1); }, FailsWith(Errc::kConnectionLost, "cut"));
      sleep_for(2us);
      EXPECT_EQ(witness.ask({.kind = NodeRequest::Kind::kFindClient, .client = id}).found, 0U);
      const std::uint64_t at_the_fence = read_word(witness, at);
      sleep_for(1s);
      EXPECT_EQ(read_word(witness, at), at_the_fence);
      outcomes.insert(at_the_fence);
    }
  });
  EXPECT_THAT(outcomes, testing::ElementsAre(0, 1));
}

TEST(SimulatedNodes, AreSharedByNameAndOtherwiseNew) {
  run({.cores = 2, .simulation_seed = 1}, [] {
    const auto open = [](const char* url) { return kv::Store::open(url, {.memory = 8 * kMiB}); };
    open("sim://a").put("key", "value");
    EXPECT_EQ(open("sim://a").get("key"), "value");
    EXPECT_EQ(open("sim://b").get("key"), std::nullopt);
    open("sim://").put("key", "value");
    EXPECT_EQ(open("sim://").get("key"), std::nullopt);
  });
}

TEST(SimulatedNodes, NeedASimulationAndNameABadSetting) {
  const auto opening = [](const char* url) { return [url] { kv::Store::open(url); }; };
  run({.cores = 1},
      [&] { EXPECT_THAT(opening("sim://"), FailsWith(Errc::kMisuse, "simulation_seed")); });
  run({.simulation_seed = 1}, [&] {
    EXPECT_THAT(opening("shm://"), FailsWith(Errc::kMisuse, "simulation_seed"));
    EXPECT_THAT(opening("sim://?speed=1"), FailsWith(Errc::kInvalidArgument, "gigabits"));
    EXPECT_THAT(opening("sim://?gigabits=nan"), FailsWith(Errc::kInvalidArgument, "from 0.1"));
    EXPECT_THAT(opening("sim://?network"), FailsWith(Errc::kInvalidArgument, "modelled or unruly"));
  });
  EXPECT_EQ(Settings::parse(" Gigabits = 200 &&NETWORK=Unruly").nic.gigabits, 200);
}

TEST(Simulations, LeapOverIdleTimeAndReportADeadlock) {
  run({.cores = 100, .simulation_seed = 1}, [] {
    on_each_core([] { sleep_for(24h * this_core()); });
    EXPECT_EQ(std::chrono::round<std::chrono::hours>(Clock::now().time_since_epoch()), 99 * 24h);
  });
  EXPECT_THAT([] { run({.simulation_seed = 1}, [] { sleep_until(Time::max()); }); },
              FailsWith(Errc::kMisuse, "deadlock"));
}

}  // namespace
}  // namespace pippin::rdma::sim
