// What only the verbs fabric has: its choices, and its dealings with a device.

#include <filesystem>

#include <gmock/gmock.h>

#include <pippin/pippin.h>

#include "rdma/verbs/device/terms.h"
#include "tests/support/connect.h"
#include "tests/support/expect_error.h"
#include "tests/support/memory_node.h"

namespace pippin::rdma::verbs {
namespace {

using namespace std::chrono_literals;
using test::FailsWith;
using testing::AllOf;
using testing::HasSubstr;

Ip ip(const std::string& text) { return Ip::of(net::resolve({text}).front()); }

TEST(Sources, TheRoutableGidIsChosenOverTheLinkLocalOneAndRoceV1) {
  const std::vector<Source> table{{"nic0", 0, Source::Kind::kRoceV2, ip("fe80::1")},
                                  {"nic0", 2, Source::Kind::kRoceV1, ip("192.0.2.1")},
                                  {"nic0", 3, Source::Kind::kRoceV2, ip("192.0.2.1")},
                                  {"nic1", 1, Source::Kind::kRoceV2, ip("198.51.100.1")}};
  EXPECT_EQ(choose_source(table, {}, ip("192.0.2.9")).gid_index, 3U);
  EXPECT_EQ(choose_source(table, {}, ip("198.51.100.9")).device, "nic1");
  EXPECT_EQ(choose_source(table, {}, ip("fe80::2")).gid_index, 0U);
  EXPECT_EQ(choose_source(table, {.device = "nic1"}, ip("192.0.2.9")).device, "nic1");
  EXPECT_EQ(choose_source(table, {.gid_index = 2}, ip("192.0.2.9")).gid_index, 2U);
  EXPECT_THAT([&] { choose_source(table, {.device = "nic7"}, {}); },
              FailsWith(Errc::kInvalidArgument, "nic0 GID 3 (192.0.2.1)"));
}

TEST(Sources, ACoreTakesTheDeviceOfItsNumaNodeIfThatSurelyReachesThePeer) {
  std::vector<Source> table{{"nic0", 3, Source::Kind::kRoceV2, ip("192.0.2.1"), 0, 0, 120},
                            {"nic1", 3, Source::Kind::kRoceV2, ip("192.0.2.2"), 0, 1, 120}};
  EXPECT_EQ(source_for_client(table, {}, ip("192.0.2.9"), 0).value().device, "nic0");
  EXPECT_EQ(source_for_client(table, {}, ip("192.0.2.9"), 1).value().device, "nic1");
  EXPECT_EQ(source_for_client(table, {.device = "nic0"}, ip("192.0.2.9"), 1).value().device,
            "nic0");
  EXPECT_FALSE(source_for_client(table, {}, ip("198.51.100.9"), 1));
  table[1].own_subnet.reset();
  EXPECT_FALSE(source_for_client(table, {}, ip("192.0.2.9"), 1));
}

TEST(Terms, AreTheLesserOfEachAndNeedAtomicsOnBothSides) {
  const Terms agreed = agree({.mtu = 5, .reads = 4, .atomics = 1}, {3, 16, 1}, true);
  EXPECT_EQ(agreed.mtu, 3);
  EXPECT_EQ(agreed.reads, 4);
  EXPECT_THAT(
      [&] {
        agree(agreed, {3, 16, 0}, true);
      },
      FailsWith(Errc::kUnavailable, "the memory node has no atomic"));
  EXPECT_THAT(
      [&] {
        agree({3, 16, 0}, agreed, true);
      },
      FailsWith(Errc::kUnavailable, "this host has no atomic"));
}

TEST(Terms, ARetryTimeoutIsRoundedUpAndNeverEndless) {
  EXPECT_EQ(encode_retry_timeout(0ns), 1);
  EXPECT_EQ(encode_retry_timeout(67ms), 14);
  EXPECT_EQ(encode_retry_timeout(68ms), 15);
  EXPECT_EQ(encode_retry_timeout(24h), 31);
}

TEST(AtomicsTrials, TellSwappedResultsFromABrokenDevice) {
  using Trial = AtomicsTrial;
  constexpr std::uint64_t kSum = Trial::kSwapped + Trial::kAdded;
  EXPECT_FALSE((Trial{Trial::kWritten, Trial::kSwapped, kSum}.results_are_swapped()));
  EXPECT_TRUE((Trial{__builtin_bswap64(Trial::kWritten), __builtin_bswap64(Trial::kSwapped), kSum}
                   .results_are_swapped()));
  const Trial broken{Trial::kWritten, Trial::kWritten, Trial::kWritten};
  EXPECT_THAT([&] { broken.results_are_swapped(); }, FailsWith(Errc::kUnavailable, "atomics"));
}

TEST(WithoutADevice, TheNodeSaysWhatToDo) {
  if (std::filesystem::exists("/dev/infiniband")) GTEST_SKIP() << "this machine has a device";
  const test::Outcome outcome =
      test::run_pippin({"memnode", "--listen", "verbs://127.0.0.1:0", "--memory", "1M"});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("no RDMA device"), HasSubstr("shm://")));
}

/// For the guest of `tools/softroce-vm`, where `tools/test` runs these.
class SoftRoce : public testing::Test {
  void SetUp() override {
    if (!std::filesystem::exists("/sys/class/infiniband/rxe0") || test::fabric_is_shm()) {
      GTEST_SKIP() << "it needs the guest of tools/softroce-vm, and PIPPIN_TEST_LISTEN";
    }
  }
};

/// Moves a megabyte to the node and back.
void round_trip(const std::string& url, const Options& options = {}) {
  run({.cores = 1}, [&] {
    Connection& connection = test::connect(url, options);
    const RemoteAddress area = test::scratch_area(connection);
    Buffer out{connection.buffers()};
    Buffer in{connection.buffers()};
    const MutableBytes sent = out.prepare(kMiB);
    std::ranges::generate(sent, [random = Random{entropy()}]() mutable {
      return static_cast<std::byte>(random.next());
    });
    Batch batch{connection};
    batch.write(area, sent);
    batch.read(area, in.prepare(kMiB));
    batch.wait();
    EXPECT_TRUE(std::ranges::equal(sent, in.prepare(kMiB)));
  });
}

TEST_F(SoftRoce, TheRoutableGidIsUsedThoughIndex0IsLinkLocal) {
  test::MemoryNode node{"8MiB", {"--listen", "verbs://127.0.0.1:0"}};
  EXPECT_EQ(node.process().await_line("reach the region through "), "rxe0 GID 1 (192.0.2.1)");
  round_trip(node.url());
}

TEST_F(SoftRoce, EveryOptionOfTheDeviceIsTaken) {
  const test::MemoryNode node{"8MiB",
                              {"--listen", "verbs://127.0.0.1:0", "--advertise", "192.0.2.1",
                               "--device", "rxe0", "--gid-index", "1", "--traffic-class", "106"}};
  round_trip(node.url(),
             {.device = "rxe0", .gid_index = 1, .traffic_class = 106, .retry_timeout = 1s});
  EXPECT_THAT([&] { round_trip(node.url(), {.device = "mlx5_9"}); },
              FailsWith(Errc::kInvalidArgument, "rxe0 GID 1"));
  EXPECT_THAT([&] { round_trip(node.url(), {.gid_index = 77}); },
              FailsWith(Errc::kInvalidArgument, "--gid-index 77"));
}

std::size_t count_reliable_pairs() {
  const std::string listed = test::Process{{"rdma", "resource", "show", "qp"}}.wait().out;
  std::size_t count = 0;
  for (std::size_t at = 0; (at = listed.find("type RC", at + 1)) != std::string::npos;) ++count;
  return count;
}

TEST_F(SoftRoce, ACoresClientsShareOneQueuePairAndAreFencedTogether) {
  const test::MemoryNode node{"8MiB"};
  run({.cores = 1}, [&] {
    runtime::Core& core = runtime::Core::here();
    const Options narrow{.queue_depth = 4};
    std::array<Connection*, 4> all{};
    FiberGroup fibers;
    for (Connection*& each : all) fibers.spawn([&] { each = &test::connect(node.url(), narrow); });
    fibers.join();
    EXPECT_EQ(count_reliable_pairs(), 2U);  // One at each end.

    // Together they have more verbs in flight than the pair takes.
    const RemoteAddress counter = test::scratch_area(*all[0]);
    for (std::size_t i = 0; i < 16; ++i) {
      fibers.spawn([&, i] {
        for (int turn = 0; turn < 10; ++turn) fetch_and_add(*all.at(i % 4), counter, 1);
      });
    }
    fibers.join();
    const auto await_fence = [&](Connection& leaving) {
      const NodeRequest find{NodeRequest::Kind::kFindClient, leaving.membership().client};
      core.stop(leaving);
      while (all[0]->ask(find).found != 0) sleep_for(1ms);
    };
    await_fence(*all[3]);
    EXPECT_EQ(read_word(*all[0], counter), 160U);

    EXPECT_THAT(
        [&] {
          all[1]->ask({.kind = NodeRequest::Kind::kExpel, .client = all[2]->membership().client});
          for (;;) read_word(*all[0], counter);
        },
        FailsWith(Errc::kConnectionLost, "lost the memory node"));
    EXPECT_EQ(read_word(test::connect(node.url(), narrow), counter), 160U);
  });
}

TEST_F(SoftRoce, AClientWithAnotherSecretIsTurnedAway) {
  const test::MemoryNode node{"8MiB"};
  EXPECT_THAT([&] { round_trip(node.url(), {.secret = "another"}); },
              FailsWith(Errc::kDenied, "secrets differ"));
  round_trip(node.url());
}

TEST_F(SoftRoce, ALowLockedMemoryLimitIsNamedWithTheSizeNeeded) {
  const auto run_limited = [](const std::vector<std::string>& arguments) {
    std::vector<std::string> command = test::pippin_command(arguments);
    command.insert(command.begin(),
                   {"prlimit", "--memlock=65536", "setpriv", "--bounding-set=-ipc_lock"});
    return test::Process{command}.wait();
  };
  const auto names_limit = AllOf(HasSubstr("limit is 64 KiB"), HasSubstr("ulimit -l"));
  const test::Outcome own = run_limited({"memnode", "--listen", test::unused_url(), "--memory=8M"});
  EXPECT_EQ(own.status, 1);
  EXPECT_THAT(own.err, AllOf(names_limit, HasSubstr("8 MiB")));

  const test::MemoryNode node{"8MiB"};
  const test::Outcome client = run_limited(
      {"ycsb", "-p", "recordcount=1", "-p", "operationcount=1", "--fabric", node.url()});
  EXPECT_EQ(client.status, 1);
  EXPECT_THAT(client.err, AllOf(names_limit, HasSubstr("KiB for RDMA")));
}

// The second device is at 192.0.2.2, across a link whose ends have different MTUs.
// One host cannot connect two Soft-RoCE devices, so the MTU changes after the node has read it.
TEST_F(SoftRoce, PeersWithDifferentMtusMoveLargeTransfers) {
  const auto set_mtu = [](const char* bytes) {
    const std::vector<std::string> command{"ip", "link", "set", "dummy0", "mtu", bytes};
    ASSERT_EQ(test::Process{command}.wait().status, 0);
  };
  const test::MemoryNode large{"8MiB"};
  set_mtu("1500");
  round_trip(large.url());
  const test::MemoryNode small{"8MiB"};
  set_mtu("9000");
  round_trip(small.url());
}

}  // namespace
}  // namespace pippin::rdma::verbs
