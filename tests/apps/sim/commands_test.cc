#include <csignal>
#include <fstream>
#include <set>
#include <sstream>

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include "tests/support/memory_node.h"
#include "tests/support/temporary_folder.h"
#include "tests/support/usage.h"

namespace pippin::test {
namespace {

using namespace std::chrono_literals;
using Json = nlohmann::json;
using testing::HasSubstr;

std::vector<std::string> command_of(const std::string& words, const char* program = "pippin") {
  std::vector<std::string> command{build_path(program)};
  std::istringstream stream{words};
  for (std::string word; stream >> word;) command.push_back(word);
  return command;
}

/// What a command that must succeed prints.
std::string output_of(const std::string& words, const char* program = "pippin") {
  const Outcome outcome = Process{command_of(words, program)}.wait(300s);
  EXPECT_EQ(outcome.status, 0) << words << '\n' << outcome.out << outcome.err;
  return outcome.out;
}

const std::string kYcsb = "ycsb -P " + source_path("workloads/a.properties") +
                          " -p recordcount=300 -p operationcount=3000 --json ";

TEST(SimCommand, PassesAFixedSetOfSeedsThatReachesEveryRarePath) {
  const Json report =
      Json::parse(output_of(kSanitized ? "sim --json --seeds 3000" : "sim --json --seeds 6000"));
  EXPECT_EQ(report["passed"], true);
  EXPECT_GT(report.size(), 15U);
  for (const auto& [event, count] : report.items()) EXPECT_NE(count, 0) << event;
}

TEST(SimCommand, PassesAFixedSetOfClustersThatMeetEveryFault) {
  const Json report = Json::parse(
      output_of(std::string{"sim --replicated --json --seeds "} + (kSanitized ? "40" : "300")));
  EXPECT_EQ(report["passed"], true);
  for (const auto& [event, count] : report.items()) EXPECT_NE(count, 0) << event;
}

TEST(SimCommand, RepeatsASeedByteForByteInAnyNumberOfJobs) {
  EXPECT_EQ(output_of("sim --seeds 10..39 --jobs 1"), output_of("sim --seeds 10-39 --jobs 3"));
  const TemporaryFolder folder;
  const auto history_of = [&](const std::string& seed) {
    const std::string file = folder.path() / "history";
    output_of("sim --history " + file + " --seed " + seed);
    EXPECT_THAT(output_of("check " + file), testing::StartsWith("linearizable"));
    return test::contents_of(file);
  };
  EXPECT_EQ(history_of("11"), history_of("11"));
  EXPECT_NE(history_of("11"), history_of("16"));
}

TEST(SimCommand, KeepsToTheFaultsThatItIsGiven) {
  const Json report =
      Json::parse(output_of("sim --json --seeds 100 --faults Break --sync mcs --index array"));
  EXPECT_GT(report["broken_connections"], 0);
  for (const char* const event : {"pauses", "crashes", "absorbed"})
    EXPECT_EQ(report[event], 0) << event;
}

TEST(SimCommand, SaysHowFarItGotWhenItIsStopped) {
  Process process{command_of("sim --seeds 1000000000")};
  process.await_line("running the seeds");
  process.signal(SIGTERM);
  const Outcome outcome = process.wait();
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, testing::ContainsRegex("stopped; [0-9]+ seeds had passed"));
}

TEST(SimCommand, RefusesBadFlags) {
  for (const char* const flags :
       {"sim --seeds 0", "sim --seeds 9..3", "sim --seed -1", "sim --faults fire", "sim --sync x",
        "sim --history x", "bench", "bench cider --only x", "bench cider --clients 0",
        "bench cider --window 5parsecs", "memnode --listen sim:// --memory 8m"}) {
    EXPECT_EQ(Process{command_of(flags)}.wait().status, 2) << flags;
  }
}

TEST(YcsbOnSim, RepeatsItselfAndSaysThatItIsSimulated) {
  const std::string flags = kYcsb + "--fabric sim:// --cores 16 -threads 64 ";
  const std::string first = output_of(flags);
  EXPECT_EQ(output_of(flags), first);
  EXPECT_NE(output_of(flags + "--seed 2"), first);
  const Json report = Json::parse(first);
  EXPECT_EQ(report["simulated"], true);
  EXPECT_EQ(report["cores"], 16);
  EXPECT_GT(report["p50_us"], 5.4);  // Two round trips.
}

TEST(YcsbOnSim, StopsOnASignalAndKeepsItsHistory) {
  const TemporaryFolder folder;
  const std::string file = folder.path() / "history";
  Process process{command_of(kYcsb +
                             "--fabric sim:// -threads 8 -target 2000 -p operationcount=1e7 -s -p "
                             "status.interval=1 --history " +
                             file)};
  process.await_line("run 1 sec");
  process.signal(SIGINT);
  EXPECT_THAT(process.wait().err, HasSubstr("stopped by SIGINT"));
  EXPECT_THAT(output_of("check " + file), testing::StartsWith("linearizable"));
}

TEST(YcsbHistories, AreLinearizableUntilAReadIsChanged) {
  const TemporaryFolder folder;
  const std::string file = folder.path() / "history";
  const std::string command = kYcsb + "-threads 256 --history " + file + ' ';
  for (const char* const flags :
       {"-p dataintegrity=true", "--index array --sync spin -p writeallfields=true",
        "--fabric sim://?network=unruly -p fieldlengthdistribution=uniform"}) {
    EXPECT_EQ(Json::parse(output_of(command + flags))["misses"], 0);
    EXPECT_EQ(output_of("check " + file), "linearizable: 3300 calls on 300 keys\n");
  }
  std::string text = test::contents_of(file);
  // No two moments of a simulated run tie, which would hide a fiber's own order.
  EXPECT_THAT(text, HasSubstr(R"("ended":6600})"));
  text[text.rfind(R"("seen":")") + 8] = 'x';
  EXPECT_EQ(run_pippin({"check", folder.write("changed", text)}).status, 1);
}

TEST(YcsbHistories, ReplaceNoOtherFileAndNothingIfTheRunIsRefused) {
  const TemporaryFolder folder;
  const std::string other = folder.write("other", "precious");
  EXPECT_EQ(Process{command_of(kYcsb + "--history " + other)}.wait().status, 2);
  EXPECT_EQ(test::contents_of(other), "precious");
  const std::string old = folder.write("old", R"({"format":"pippin-history"})");
  EXPECT_EQ(Process{command_of(kYcsb + "--sync bogus --history " + old)}.wait().status, 2);
  EXPECT_EQ(test::contents_of(old), R"({"format":"pippin-history"})");
  EXPECT_EQ(Process{command_of(kYcsb + "--history " + other + "/inside")}.wait().status, 2);
}

TEST(YcsbTeams, NameAllTheirPoliciesAndHearAtOnceOfAProcessThatIsStopped) {
  const MemoryNode node;
  const std::string flags = kYcsb + "--cores 1 --process-timeout 600 --fabric " + node.url();
  Process other{command_of(flags + " --process 1/2 --sync spin")};
  EXPECT_EQ(Json::parse(output_of(flags + " --process 0/2"))["sync"], "auto, spin");
  other.wait();

  const std::string endless = flags + " -target 500 -p operationcount=1e9 -s -p status.interval=1";
  Process stopped{command_of(endless + " --process 1/2")};
  Process left{command_of(endless + " --process 0/2")};
  stopped.await_line("run 1 sec");
  stopped.signal(SIGINT);
  EXPECT_THAT(left.wait().err, HasSubstr("stopped by a signal"));
}

TEST(YcsbHistoriesOnFabric, OfTwoProcessesAreCheckedTogether) {
  const MemoryNode node;
  const TemporaryFolder folder;
  const std::string file = folder.path() / "history";
  const std::string flags = kYcsb + "-p fieldcount=1 -threads 16 --cores 1 --fabric " + node.url();
  output_of(flags + " --phase load");
  Process other{command_of(flags + " --phase run --process 1/2 --history " + file + "1")};
  output_of(flags + " --phase run --process 0/2 --history " + file + "0");
  EXPECT_EQ(other.wait().status, 0);
  EXPECT_THAT(run_pippin({"check", file + "0"}).err, HasSubstr("one file for each process"));
  EXPECT_EQ(run_pippin({"check", file + "0", file + "0"}).status, 2);
  EXPECT_THAT(output_of("check " + file + "0 " + file + "1"),
              HasSubstr("linearizable: 3000 calls"));
}

const std::string kSmallBench = "bench cider --json --keys 2000 --cores 4 --clients 16 ";

TEST(BenchCider, RunsEveryExperimentTheSameWayEachTimeAndPlotsIt) {
  const std::string output = output_of(kSmallBench + "--window 200us");
  std::set<std::string> experiments;
  const Json report = Json::parse(output);
  for (const Json& point : report["points"]) {
    experiments.insert(point["experiment"]);
    EXPECT_GT(point["operations"], 0) << point;
  }
  EXPECT_EQ(experiments.size(), 6U);
  if (kSanitized) return;
  EXPECT_EQ(output_of(kSmallBench + "--window 200us"), output);

  const TemporaryFolder folder;
  const auto plot = [&](const std::string& json) {
    return Process{
        {source_path("tools/plot"), folder.write("results", json), folder.path() / "plots"}}
        .wait(300s);
  };
  const Outcome drawn = plot(output);
  EXPECT_EQ(drawn.status, 0) << drawn.err;
  EXPECT_THAT(test::contents_of(folder.path() / "plots/clients-hash.svg"), HasSubstr("simulated"));
  EXPECT_EQ(plot(output.substr(0, 100)).status, 2);
}

TEST(BenchCider, RunsOnARealFabric) {
  const Json report = Json::parse(output_of(
      kSmallBench + "--fabric shm:// --cores 2 --window 100ms --only ablation --sync auto"));
  EXPECT_EQ(report["simulated"], false);
  EXPECT_EQ(report["points"].size(), 3U);
}

TEST(AnExtension, JoinsEveryCommandOnceItIsLinked) {
  const char* const extended = "tests/apps/sim/pippin_with_ticket_lock";
  EXPECT_EQ(Process{command_of(kYcsb + "--sync ticket")}.wait().status, 2);
  EXPECT_EQ(Json::parse(output_of(kYcsb + "--sync ticket -threads 64", extended))["sync"],
            "ticket");
  EXPECT_THAT(output_of("sim --seeds 100 --sync ticket+combine", extended),
              HasSubstr("every seed passed"));
  EXPECT_THAT(output_of(kSmallBench + "--window 100us --only skew", extended),
              HasSubstr("ticket+combine"));
}

TEST(AnExtension, IsTheCodeThatTheManualShows) {
  const std::string source = test::contents_of(source_path("kv/extensions/ticket_lock.cc"));
  const std::string manual = test::contents_of(source_path("docs/extending.md"));
  int blocks = 0;
  for (std::size_t at = 0; (at = manual.find("```cpp\n", at)) != std::string::npos; ++blocks) {
    at += 7;
    EXPECT_THAT(source, HasSubstr(manual.substr(at, manual.find("```", at) - at)));
  }
  EXPECT_GT(blocks, 0);
}

}  // namespace
}  // namespace pippin::test
