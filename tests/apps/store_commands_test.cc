// pippin kv, pippin inspect, and the benchmarks of the store.

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include <pippin/pippin.h>

#include "apps/bench/transactions/tpcc.h"
#include "rdma/batch.h"
#include "tests/support/connect.h"
#include "tests/support/expect_error.h"
#include "tests/support/memory_node.h"
#include "tests/support/process.h"

namespace pippin {
namespace {

using test::run_pippin;
using testing::HasSubstr;

TEST(KvCommandOnFabric, PutsGetsScansAndErases) {
  const test::MemoryNode node;
  const auto kv = [&](std::vector<std::string> arguments) {
    arguments.insert(arguments.begin(), "kv");
    arguments.insert(arguments.end(), {"--fabric", node.url()});
    return run_pippin(arguments);
  };
  EXPECT_THAT(kv({"get", "a"}).err, HasSubstr("no store \"default\"; it has none"));
  EXPECT_EQ(kv({"put", "b", "two\tlines\n\x1b[31m", "--index", "tree"}).status, 0);
  EXPECT_EQ(kv({"put", "a", "", "--ttl", "30d"}).status, 0);
  EXPECT_EQ(kv({"get", "b"}).out, "two\tlines\n\x1b[31m");
  EXPECT_EQ(kv({"scan"}).out, "a\t\"\"\nb\t\"two\\tlines\\n\\x1b[31m\"\n");
  EXPECT_EQ(kv({"scan", "--from", "b", "--keys-only"}).out, "b\n");
  EXPECT_THAT(kv({"erase", "a", "c"}).err, HasSubstr("there was no key \"c\""));
  EXPECT_EQ(kv({"get", "a"}).status, 1);

  EXPECT_EQ(kv({"put", "hashed", "1", "--store", "other"}).status, 0);
  EXPECT_EQ(kv({"scan", "--prefix", "h", "--store", "other"}).out, "hashed\t1\n");
}

TEST(KvCommand, NeedsARunningNode) {
  for (const auto& arguments :
       std::vector<std::vector<std::string>>{{"kv", "get", "a"}, {"inspect", "shm://"}}) {
    const test::Outcome ended = run_pippin(arguments);
    EXPECT_EQ(ended.status, 2);
    EXPECT_THAT(ended.err, HasSubstr("running `pippin memnode`"));
  }
}

TEST(InspectCommand, CountsWhatIsStoredAndFindsADamagedRecord) {
  const test::MemoryNode node{"1MiB"};
  run({.cores = 1}, [&] {
    const auto store = kv::Store::open(node.url());
    for (int key = 1'000; key < 1'300; ++key) store.put(std::to_string(key), "common");
    store.put("k", "precious");
  });
  const auto report =
      nlohmann::json::parse(run_pippin({"inspect", node.url(), "--json", "--compact"}).out);
  EXPECT_EQ(report["stores"][0]["keys"], 301);
  EXPECT_EQ(report["stores"][0]["payload_bytes"], 3'009);
  EXPECT_GT(report["listed_bytes"], 0);
  EXPECT_THAT(run_pippin({"inspect", node.url()}).out, HasSubstr("indexes and heap agree"));

  run({.cores = 1}, [&] {
    rdma::Connection& raw = test::connect(node.url());
    rdma::Buffer buffer{raw.buffers()};
    const MutableBytes region = buffer.prepare(kMiB);
    rdma::read(raw, {}, region);
    for (std::size_t at = 0;
         (at = as_text(region).find("precious", at + 1)) != std::string_view::npos;) {
      rdma::fetch_and_add(raw, {round_up(at, 8)}, 1);
    }
  });
  const test::Outcome damaged = run_pippin({"inspect", node.url()});
  EXPECT_EQ(damaged.status, 1);
  EXPECT_THAT(damaged.out, HasSubstr("the record of key \"k\""));
}

TEST(StoreBenchmarks, RunAndFindTheirDataSound) {
  const auto first_point = [](const std::vector<std::string>& arguments) {
    const test::Outcome ended = run_pippin(arguments);
    EXPECT_EQ(ended.status, 0) << ended.err;
    return nlohmann::json::parse(ended.out)["points"][0];
  };
  EXPECT_GT(first_point(
                {"bench", "tatp", "--subscribers", "500", "--cores", "2", "--json"})["operations"],
            0);
  EXPECT_EQ(first_point({"bench", "store", "--only", "load", "--keys", "20000", "--json"})["keys"],
            20'000);
  const auto drift = first_point({"bench", "store", "--only", "drift", "--memory", "8MiB",
                                  "--operations", "600000", "--json"});
  EXPECT_EQ(drift["out_of_memory"], 0);
  EXPECT_GT(drift["collections"], 0);
  EXPECT_GT(
      first_point({"bench", "store", "--only", "stall", "--keys", "20000", "--json"})["longest_ms"],
      0);
}

TEST(Tpcc, KeepsItsConsistencyConditionsAndItsCheckFindsThoseThatAreBroken) {
  run({.cores = 1}, [] {
    const auto store = kv::Store::open("shm://", {.memory = 512 * kMiB});
    const std::unique_ptr<bench::Database> database = bench::make_tpcc(1);
    database->load(store);
    FiberGroup terminals;
    for (std::uint32_t client = 0; client < 8; ++client) {
      terminals.spawn([&, client] {
        Random random{client};
        for (int i = 0; i < 100; ++i) database->transact(store, client, random);
      });
    }
    terminals.join();
    database->check(store);

    const std::string line = bench::RowKey{bench::tpcc::kOrderLine, 3, 0, 7, 2}.text();
    const std::string saved = store.get(line).value();
    store.erase(line);
    EXPECT_THAT([&] { database->check(store); }, test::FailsWith(Errc::kCorrupt, "condition 4 "));
    store.put(line, saved);
    store.put(bench::RowKey{bench::tpcc::kWarehouseYtd}.text(), bench::value_of(std::int64_t{1}));
    EXPECT_THAT([&] { database->check(store); }, test::FailsWith(Errc::kCorrupt, "condition 1 "));
  });
}

}  // namespace
}  // namespace pippin
