// The store on real threads, against a memory node in another process, on whichever fabric.

#include <atomic>
#include <csignal>
#include <thread>

#include <gmock/gmock.h>

#include <pippin/pippin.h>

#include "kv/format/record.h"
#include "kv/format/root.h"
#include "kv/node/client.h"
#include "tests/kv/inspect.h"
#include "tests/kv/policies.h"
#include "tests/support/connect.h"
#include "tests/support/expect_error.h"
#include "tests/support/memory_node.h"
#include "tests/support/temporary_folder.h"

namespace pippin::kv {
namespace {

using namespace std::chrono_literals;
using test::FailsWith;
using test::scaled;

void on_many_fibers(int per_core, FunctionRef<void()> client) {
  on_each_core([&] {
    FiberGroup clients;
    for (int i = 0; i < per_core; ++i) clients.spawn(client);
    clients.join();
  });
}

std::string plus_one(std::optional<std::string_view> old) {
  return std::to_string(std::stol(std::string{old.value_or("0")}) + 1);
}

/// Another process that overwrites the key `user0` until it is stopped.
class Rival {
 public:
  Rival(const test::MemoryNode& node, const std::string& clients, const std::string& sync = "cider")
      : process_{test::pippin_command({"ycsb", "-P", folder_.write("workload", kWorkload),
                                       "--fabric", node.url(), "--phase", "run", "--cores", "1",
                                       "-threads", clients, "--sync", sync})} {}

  static void await_first_write(const Store& store) {
    store.put("user0", "");
    for (int i = 0; i < 60'000 && store.get("user0") == ""; ++i) sleep_for(1ms);
    ASSERT_NE(store.get("user0"), "");
  }

  test::Process& process() { return process_; }

 private:
  static constexpr const char* kWorkload =
      "recordcount=1\noperationcount=100000000000\nfieldcount=1\nreadproportion=0\n"
      "updateproportion=1\ninsertorder=ordered\nmaxexecutiontime=300\n";

  test::TemporaryFolder folder_;
  test::Process process_;
};

class PolicyOnFabric : public testing::TestWithParam<std::string> {};

TEST_P(PolicyOnFabric, LosesNoIncrementAndLetsOneInsertWin) {
  const test::MemoryNode node;
  run({.cores = 2}, [&] {
    const Store store = Store::open(node.url(), {.sync = GetParam()});
    const int clients = scaled(50);
    const int rounds = scaled(100);
    std::atomic<int> wins = 0;
    on_many_fibers(clients, [&] {
      for (int i = 0; i < rounds; ++i) {
        wins += store.insert("prize " + std::to_string(i), "mine") ? 1 : 0;
        store.modify("count", plus_one);
      }
    });
    EXPECT_EQ(wins, rounds);
    EXPECT_EQ(store.get("count"), std::to_string(2 * clients * rounds));
  });
}

INSTANTIATE_TEST_SUITE_P(Policies, PolicyOnFabric, test::every_policy(/*with_options=*/false),
                         test::name_of_policy);

TEST(StoreOnFabric, KeepsValuesOfEverySizeForTheNextClient) {
  const test::MemoryNode node;
  const auto value_of = [](std::size_t size) {
    return std::string(size, static_cast<char>('a' + size % 26));
  };
  const std::array<std::size_t, 7> sizes{0, 1, 100, 300, 5'000, 100'000, kMiB};
  run({.cores = 1}, [&] {
    const Store store = Store::open(node.url());
    for (const std::size_t size : sizes) store.put(std::to_string(size), value_of(size));
  });
  run({.cores = 1}, [&] {
    const Store store = Store::open(node.url());
    for (const std::size_t size : sizes)
      EXPECT_TRUE(store.get(std::to_string(size)) == value_of(size));
  });
}

TEST(StoreOnFabric, ClientsThatComeAndGoLeaveTheirMemoryToTheNext) {
  const test::MemoryNode node{"1MiB"};
  run({.cores = 1}, [&] {
    for (int i = 0; i < scaled(200); ++i) {
      const Store store = Store::open(node.url());
      for (int j = 0; j < 30; ++j) store.put("key", std::string(3'000, 'v'));
    }
    EXPECT_EQ(Store::open(node.url()).get("key"), std::string(3'000, 'v'));
  });
}

// This process has one client, so a write of its own that takes fewer verbs than any commit does
// was overwritten by the other process.
TEST(StoreOnFabric, CiderCombinesTheWritesOfDifferentProcesses) {
  const test::MemoryNode node;
  Rival rival{node, "16", "cider+always"};
  run({.cores = 1, .first_cpu = 1}, [&] {
    const Store store = Store::open(node.url(), {.sync = "cider+always", .queue_timeout = 5s});
    Rival::await_first_write(store);
    constexpr std::uint64_t kVerbsOfACommit = 5;
    int cheap_writes = 0;
    for (const Time end = Clock::now() + 100s; cheap_writes < 3 && Clock::now() < end;) {
      const Statistics before = store.statistics();
      store.put("user0", "mine");
      const Statistics after = store.statistics();
      // On an emulator, the heap's own verbs during one write already outnumber a commit's.
      const bool cheap = after.verbs - before.verbs < kVerbsOfACommit || !test::fabric_is_shm();
      cheap_writes += cheap && after.combined_globally > before.combined_globally ? 1 : 0;
    }
    EXPECT_EQ(cheap_writes, 3);
  });
}

TEST(StoreOnFabric, AKilledClientHoldsUpNeitherItsKeyNorReclamation) {
  const test::MemoryNode node{"8MiB"};
  Rival rival{node, "16"};
  run({.cores = 1}, [&] {
    const Store store = Store::open(node.url(), {.sync = "cider"});
    Rival::await_first_write(store);
    rival.process().signal(SIGKILL);
    const std::string value(20'000, 'v');
    on_many_fibers(8, [&] {
      for (int i = 0; i < 20; ++i) store.put("user0", value);
    });
    for (int i = 0; i < 500; ++i) store.put("user0", value);
    EXPECT_TRUE(store.get("user0") == value);
  });
}

TEST(StoreOnFabric, EveryClientFailsWhenTheNodeIsKilled) {
  test::MemoryNode node;
  run({.cores = 2}, [&] {
    const Store store = Store::open(node.url());
    std::atomic<int> writes = 0;
    std::atomic<int> failed = 0;
    on_many_fibers(20, [&] {
      try {
        for (;;) {
          store.modify(std::to_string(writes % 7), plus_one);
          if (++writes == 200) node.process().signal(SIGKILL);
        }
      } catch (const Error& error) {
        EXPECT_THAT(error.code(), testing::AnyOf(Errc::kConnectionLost, Errc::kOutcomeUnknown));
        EXPECT_THAT(error.what(), testing::HasSubstr(node.url()));
        ++failed;
      }
    });
    EXPECT_EQ(failed, 40);
    EXPECT_THAT([&] { store.get("0"); }, FailsWith(Errc::kConnectionLost, node.url()));
  });
}

TEST(StoreOnFabric, ANodeLostInMidCommitLeavesTheWholeBatchsOutcomeUnknown) {
  test::MemoryNode node;
  run({.cores = 1}, [&] {
    const Store store = Store::open(node.url());
    store.put("key", "old");
    rdma::Connection& connection = backend_of(store).sole_client()->connection();
    bool has_heard = false;
    const auto kill_node = [&](std::optional<std::string_view>) {
      node.process().signal(SIGKILL);
      node.process().wait();
      // The core hears of it before the doorbell; on shm the verbs would land even now.
      // The kernel closes the sockets of a process with an io_uring a little after its end.
      runtime::Poller& poller = runtime::Core::here().poller();
      for (int i = 0; i < 5'000 && !has_heard; ++i, std::this_thread::sleep_for(1ms)) {
        has_heard = poller.poll(Clock::now() + (i + 1) * 1s);
      }
      if (connection.is_mapped()) connection.poll();
      return "new";
    };
    on_many_fibers(3, [&] {
      EXPECT_THAT([&] { store.modify("key", kill_node); },
                  FailsWith(Errc::kOutcomeUnknown, "may or may not"));
    });
  });
}

TEST(StoreOnFabric, TheMemoryOfAKilledClientServesAnother) {
  const test::MemoryNode node{"8MiB"};
  test::Process writer{
      test::pippin_command({"ycsb", "--fabric", node.url(), "--store", "killed", "--cores", "1",
                            "-threads", "64", "-p", "recordcount=1000", "-p", "readproportion=0",
                            "-p", "operationcount=0", "-p", "maxexecutiontime=600"})};
  run({.cores = 1}, [&] {
    const Store theirs = Store::open(node.url(), {.name = "killed"});
    for (int i = 0; i < 6'000 && theirs.size() < 1'000; ++i) sleep_for(10ms);
    sleep_for(200ms);
    writer.signal(SIGKILL);
    writer.wait();

    const Store store = Store::open(node.url());
    for (int key = 0; key < 200; ++key) store.put(std::to_string(key), std::string(30'000, 'v'));
    EXPECT_EQ(test::inspect(node.url()).stores.at(1).keys, 1'000U);
  });
}

/// Runs `meddle` with a store that holds one key, and a raw connection to its node.
void with_raw_access(
    FunctionRef<void(const Store&, rdma::Connection&, const std::string&)> meddle) {
  const test::MemoryNode node{"1MiB"};
  run({.cores = 1}, [&] {
    const Store store = Store::open(node.url());
    store.put("key", "precious");
    meddle(store, test::connect(node.url()), node.url());
  });
}

TEST(StoreOnFabric, ADamagedRecordIsReportedAndCanBeOverwritten) {
  with_raw_access([](const Store& store, rdma::Connection& raw, const std::string&) {
    rdma::Buffer buffer{raw.buffers()};
    const MutableBytes region = buffer.prepare(kMiB);
    rdma::read(raw, {}, region);
    rdma::fetch_and_add(raw, {round_up(as_text(region).find("precious"), 8)}, 1);

    EXPECT_THAT([&] { store.get("key"); }, FailsWith(Errc::kCorrupt, "checksum"));
    store.put("key", "again");
    EXPECT_EQ(store.get("key"), "again");
  });
}

TEST(StoreOnFabric, AStoreOfAnotherFormatIsRefused) {
  with_raw_access([](const Store&, rdma::Connection& raw, const std::string& url) {
    rdma::fetch_and_add(raw, open_area(raw, "kv/root", 0).start, std::uint64_t{1} << 48);
    EXPECT_THAT([&] { Store::open(url); }, FailsWith(Errc::kIncompatible, "format 2"));
  });
}

}  // namespace
}  // namespace pippin::kv
