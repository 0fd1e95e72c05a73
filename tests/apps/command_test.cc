#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include "tests/support/memory_node.h"
#include "tests/support/temporary_folder.h"

namespace pippin {
namespace {

using testing::HasSubstr;

/// The points of a run, each checked for a rate and for latencies in order.
nlohmann::json points_of_bench(std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), "bench");
  arguments.emplace_back("--json");
  const test::Outcome outcome = test::run_pippin(arguments);
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  nlohmann::json points = nlohmann::json::parse(outcome.out).at("points");
  for (const nlohmann::json& point : points) {
    EXPECT_GT(point.at("ops_per_second"), 0) << point;
    EXPECT_LE(point.at("p50_us"), point.at("p999_us")) << point;
  }
  return points;
}

TEST(Command, WithoutAKnownSubcommandIsBadUsage) {
  EXPECT_EQ(test::run_pippin({}).status, 2);
  const test::Outcome unknown = test::run_pippin({"frobnicate"});
  EXPECT_EQ(unknown.status, 2);
  EXPECT_THAT(unknown.err, HasSubstr("frobnicate"));
  EXPECT_EQ(test::run_pippin({"--help"}).status, 0);
}

TEST(Doctor, NamesEachSubjectAndGivesAFixForWhatIsShort) {
  const test::Outcome outcome = test::Process{
      {"sh", "-c", R"(ulimit -l 64 && exec "$0" doctor)",
       test::build_path("pippin")}}.wait();
  EXPECT_EQ(outcome.status, 0);
  for (const char* const subject : {"cores", "huge pages", "io_uring", "RDMA devices"}) {
    EXPECT_THAT(outcome.out, HasSubstr(subject));
  }
  EXPECT_THAT(outcome.out, testing::ContainsRegex("locked memory +64 KiB\n +fix: .*ulimit -l"));
  EXPECT_EQ(nlohmann::json::parse(test::run_pippin({"doctor", "--json"}).out).at("findings").size(),
            7U);
}

TEST(Command, RunsWithoutTheLibrariesThatItLoadsAndNamesOneThatItNeeds) {
  const test::TemporaryFolder folder;
  folder.write("libibverbs.so.1", "");
  folder.write("libdw.so.1", "");
  for (int version = 23; version < 40; ++version) {
    folder.write("librte_ethdev.so." + std::to_string(version), "");
  }
  const auto run_without = [&](const std::vector<std::string>& arguments) {
    return test::run_pippin(arguments, {"LD_LIBRARY_PATH=" + folder.path().string()});
  };
  EXPECT_EQ(run_without({"ycsb", "-p", "recordcount=10", "-p", "operationcount=10"}).status, 0);
  EXPECT_THAT(run_without({"doctor"}).out, HasSubstr("apt install librdmacm1"));

  const test::Outcome node =
      run_without({"memnode", "--listen", "verbs://127.0.0.1:0", "--memory", "64MiB"});
  EXPECT_EQ(node.status, 1);
  EXPECT_THAT(node.err, testing::ContainsRegex("libibverbs.so.1.*apt install librdmacm1"));
  const test::Outcome udp = run_without(
      {"bench", "udp", "--serve", "0.0.0.0:7000", "--udp", "dpdk://net_ring?address=192.0.2.1/24"});
  EXPECT_EQ(udp.status, 1);
  EXPECT_THAT(udp.err, testing::ContainsRegex("librte_ethdev.*apt install libdpdk-dev"));
}

TEST(Bench, SchedLockAndEchoReportEveryPoint) {
  EXPECT_EQ(points_of_bench({"sched", "--fibers", "2,300", "--window", "5ms"}).size(), 9U);
  EXPECT_EQ(
      points_of_bench({"lock", "--fabric", "sim://", "--cores", "2", "--clients", "1,8"}).size(),
      8U);
  const nlohmann::json echo = points_of_bench({"echo", "--connections", "20", "--window", "400ms"});
  EXPECT_GT(echo.at(0).at("ops_per_server_second"), 0);
}

TEST(Bench, VerbsShowWhatSharingAQueuePairGains) {
  const nlohmann::json points = points_of_bench(
      {"verbs", "--fabric", "sim://", "--queue-pairs", "shared,per-fiber", "--window", "1ms"});
  EXPECT_GT(points.at(0).at("verbs_per_doorbell"), 1.5);
  EXPECT_EQ(points.at(1).at("verbs_per_doorbell"), 1);
  EXPECT_GE(points_of_bench({"verbs", "--fabric", "sim://", "--window", "1ms"}).size(), 15U);
}

TEST(BenchOnFabric, VerbsRunOnAMemoryNode) {
  const test::MemoryNode node;
  EXPECT_EQ(points_of_bench({"verbs", "--fabric", node.url(), "--verb", "read,cas", "--size", "4k",
                             "--depth", "4", "--queue-pairs", "shared,per-fiber"})
                .size(),
            4U);
}

TEST(Bench, BadFlagsAreNamed) {
  for (const auto& [suite, flag, value] : {std::array{"sched", "--only", "nap"},
                                           {"verbs", "--size", "2GiB"},
                                           {"verbs", "--depth", "4,,8"},
                                           {"lock", "--readers", "101"},
                                           {"echo", "--io", "select"}}) {
    const test::Outcome outcome = test::run_pippin({"bench", suite, flag, value});
    EXPECT_EQ(outcome.status, 2) << flag;
    EXPECT_THAT(outcome.err, HasSubstr(flag));
  }
}

TEST(LockTrials, PassAndReachTheRarePaths) {
  const test::Outcome outcome = test::run_pippin({"sim", "--locks", "--seeds", "300", "--json"});
  const nlohmann::json report = nlohmann::json::parse(outcome.out);
  EXPECT_EQ(report.at("passed"), true) << outcome.out;
  for (const char* const path :
       {"crashes", "lock_takeovers", "lost_leases", "lock_orders_checked"}) {
    EXPECT_GT(report.at(path), 0) << path;
  }
}

}  // namespace
}  // namespace pippin
