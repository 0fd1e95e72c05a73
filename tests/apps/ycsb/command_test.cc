#include <csignal>
#include <filesystem>
#include <fstream>
#include <sstream>

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include "apps/ycsb/driver/timeline.h"
#include "tests/support/memory_node.h"
#include "tests/support/process.h"
#include "tests/support/temporary_folder.h"

namespace pippin::test {
namespace {

using Json = nlohmann::json;
using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

/// `pippin ycsb` on a small version of a workload file, followed by the words of `flags`.
std::vector<std::string> ycsb(const std::string& flags,
                              const std::string& file = "workloads/a.properties") {
  std::vector<std::string> arguments{"ycsb", "-P", source_path(file)};
  std::istringstream words{"-p recordcount=500 -p operationcount=2000 " + flags};
  for (std::string word; words >> word;) arguments.push_back(word);
  return pippin_command(arguments);
}

Outcome finish(const std::vector<std::string>& command) { return Process{command}.wait(); }

/// The report of a run that must have succeeded.
Json report_of(const Outcome& outcome) {
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  return Json::parse(outcome.out);
}

std::string on(const MemoryNode& node) { return " --fabric " + node.url() + " "; }

/// The flags of a run that goes on until it is stopped, and prints "run 1 sec" on the way.
const std::string kEndless =
    " -threads 8 -target 500 -p operationcount=1e9 -s -p status.interval=1 ";

void expect_clean_run(const std::string& file) {
  const Outcome outcome = finish(ycsb("-threads 64 -p dataintegrity=true --json", file));
  const Json report = report_of(outcome);
  EXPECT_EQ(outcome.err, "") << file;
  EXPECT_EQ(report["operations"], 2000) << file;
  EXPECT_EQ(report["misses"], 0) << file;
}

TEST(YcsbCommand, TheShippedWorkloadsRunWithoutAMissAnErrorOrAWarning) {
  for (const std::string name : {"a", "b", "c", "d", "e", "f", "small"}) {
    expect_clean_run("workloads/" + name + ".properties");
  }
}

TEST(YcsbCommand, YcsbsOwnFilesRun) {
  const std::string stem = "../shared/ycsb/workload";
  if (!std::filesystem::exists(source_path(stem + "a"))) GTEST_SKIP() << stem << "a is absent";
  for (const char* const name : {"a", "b", "c", "d", "e", "f"}) expect_clean_run(stem + name);
  EXPECT_EQ(finish(ycsb("", stem + "_template")).status, 0);
}

TEST(YcsbCommand, TheTextReportIsInYcsbsForm) {
  const Outcome outcome = finish(ycsb("-s"));
  EXPECT_THAT(outcome.out, AllOf(ContainsRegex(R"(\[OVERALL\], Throughput\(ops/sec\), [0-9.]+)"),
                                 ContainsRegex(R"(\[READ\], 99thPercentileLatency\(us\), [0-9.]+)"),
                                 HasSubstr("[UPDATE], Return=OK, "), Not(HasSubstr("[INSERT]"))));
  EXPECT_THAT(outcome.err, HasSubstr("run done: 2000 operations"));
}

TEST(YcsbCommand, ThePageStandsAloneKeepsTextAsTextAndReplacesOnlyAnotherPage) {
  const TemporaryFolder folder;
  const std::string page = folder.path() / "run.html";
  const std::string reporting = " -p fieldnameprefix=<script> --report " + page;
  for (const std::string flags : {"--fabric sim://", "-p operationcount=1", "-threads 64"}) {
    EXPECT_EQ(finish(ycsb(flags + reporting)).status, 0);
    EXPECT_THAT(contents_of(page),
                AllOf(HasSubstr("&#60;script"), HasSubstr("<polyline"), HasSubstr("<td>verbs<td>"),
                      Not(ContainsRegex("<script|http|src=|\\b(nan|inf)\\b"))));
  }
  const std::string notes = folder.write("notes.html", "mine");
  for (const std::string& path : {notes, page + "/below", folder.path().string()}) {
    const Outcome refusal = finish(ycsb("--report " + path));
    EXPECT_EQ(refusal.status, 2);
    EXPECT_THAT(refusal.err, HasSubstr(path));
  }
  EXPECT_EQ(contents_of(notes), "mine");
}

TEST(YcsbTimeline, KeepsEachOperationInItsIntervalThroughCoarseningAndMerging) {
  using std::chrono::milliseconds;
  pippin::ycsb::Timeline brief;
  pippin::ycsb::Timeline lasting;
  std::vector<Duration> ends{milliseconds{0}, milliseconds{1}};
  for (const Duration end : ends) brief.count(end);
  for (int i = 0; i < 900; ++i) lasting.count(ends.emplace_back(milliseconds{i * i}));
  brief += lasting;
  std::vector<std::uint64_t> expected(ends.back() / brief.interval() + 1);
  for (const Duration end : ends) ++expected[end / brief.interval()];
  EXPECT_GT(expected.size(), 64U);
  EXPECT_THAT(brief.counts(), testing::ElementsAreArray(expected));
}

TEST(YcsbCommand, TheJsonReportDescribesTheRunPhase) {
  const Json report = report_of(
      finish(ycsb("-threads 128 --cores 2 --sync cider -p recordcount=5000 -p operationcount=20000 "
                  "-p fieldcount=1 --json")));
  EXPECT_EQ(report["fabric"], "shm");
  EXPECT_EQ(report["simulated"], false);
  EXPECT_EQ(report["index"], "hash");
  EXPECT_EQ(report["sync"], "cider");
  EXPECT_EQ(report["cores"], 2);
  EXPECT_EQ(report["clients"], 128);
  EXPECT_EQ(report["errors"], 0);
  EXPECT_NEAR(report["ops_per_second"].get<double>() * report["seconds"].get<double>(), 20'000, 1);
  EXPECT_GE(report["verbs_per_op"], 1);
  EXPECT_GT(report["verbs_per_doorbell"], 1);
  EXPECT_NEAR(report["hottest_key_share"].get<double>(), 0.038, 0.008);
  EXPECT_LE(report["p50_us"], report["p99_us"]);
  EXPECT_LE(report["by_type"]["READ"]["p99_us"], report["by_type"]["READ"]["p999_us"]);
  EXPECT_NEAR(report["by_type"]["UPDATE"]["operations"].get<double>(), 10'000, 500);
}

TEST(YcsbCommand, NoMoreCoresStartThanThereAreClients) {
  EXPECT_EQ(report_of(finish(ycsb("--cores 2 --json")))["cores"], 1);
}

TEST(YcsbCommand, FlagsOverridePropertiesWhichOverrideFilesInTheirOrder) {
  const Json report = report_of(finish(
      ycsb("-threads 3 -p threadcount=5 --json -P " + source_path("workloads/c.properties"))));
  EXPECT_EQ(report["clients"], 3);
  EXPECT_EQ(report["by_type"]["READ"]["operations"], 2000);
}

TEST(YcsbCommand, RecordsOfVaryingLengthAndLongKeysWork) {
  const std::string histogram = build_path("ycsb_lengths.txt");
  std::ofstream{histogram} << "BlockSize\t16\n0\t5\n30\t1\n";
  const std::string flags =
      "-threads 16 -p zeropadding=1020 --json -p fieldlengthhistogram=" + histogram +
      " -p fieldlengthdistribution=";
  for (const char* const lengths : {"uniform", "zipfian", "histogram"}) {
    const Json report = report_of(finish(ycsb(flags + lengths)));
    EXPECT_EQ(report["misses"], 0);
  }
}

TEST(YcsbCommand, AMistypedPropertyIsNamedWithTheLikelyOne) {
  const Outcome outcome = run_pippin({"ycsb", "-p", "recordcount=10", "-p", "operations=10"});
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.err,
              HasSubstr(R"("operations"; the nearest known property is operationcount)"));
}

TEST(YcsbCommand, BadInputExitsWithTwoAndNamesTheFault) {
  const std::vector<std::pair<std::string, std::string>> faults{
      {"-P /no/such/file", "/no/such/file"},
      {"-p requestdistribution=bell", "requestdistribution"},
      {"-p scanproportion=1 --index hash", "tree index"},
      {"-threads 0", "-threads"},
      {"-target fast", "-target"},
      {"--cores 0", "--cores"},
      {"--phase warm", "--phase"},
      {"-load -t", "one phase"},
      {"--sync fastest", "fastest"},
      {"--index heap", "heap"},
      {"--memory lots", "lots"},
      {"--process 2/2", "I from 0"},
      {"--process 1", "I/N"},
      {"--process 0/2", "pippin memnode"}};
  for (const auto& [flags, named] : faults) {
    const Outcome outcome = finish(ycsb(flags));
    EXPECT_EQ(outcome.status, 2) << flags;
    EXPECT_THAT(outcome.err, HasSubstr(named));
    EXPECT_EQ(outcome.out, "");
  }
}

TEST(YcsbCommand, ReadsOfKeysThatWereNeverLoadedAreReportedApart) {
  const Outcome outcome = finish(ycsb("-t", "workloads/c.properties"));
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.out, HasSubstr("[READ], Return=OK, 0\n[READ], Return=NOT_FOUND, 2000\n"));
  EXPECT_THAT(outcome.err, HasSubstr("nothing is loaded"));
}

TEST(YcsbCommand, AFullMemoryNodeEndsTheCommandWithItsMessage) {
  const Outcome outcome = finish(ycsb("-threads 64 --memory 32MiB -p fieldlength=20000"));
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("--memory"));
  EXPECT_EQ(outcome.out, "");
}

TEST(YcsbCommand, ASignalEndsTheRun) {
  Process client{ycsb(kEndless)};
  client.await_line("run 1 sec");
  client.signal(SIGINT);
  EXPECT_EQ(client.wait().status, 1);
}

TEST(YcsbOnANode, ThePhasesMayBeSeparateCommands) {
  const MemoryNode node{"16MiB"};  // The last run fills it, which is slow on Soft-RoCE.
  const Json load = report_of(finish(ycsb(on(node) + "-load -threads 8 --json")));
  EXPECT_EQ(load["by_type"]["INSERT"]["operations"], 500);
  EXPECT_EQ(report_of(finish(ycsb(on(node) + "--phase run -threads 8 --json")))["misses"], 0);

  const Outcome unverifiable =
      finish(ycsb(on(node) + "-t -threads 8 -p dataintegrity=true --json"));
  EXPECT_EQ(unverifiable.status, 1);
  EXPECT_GT(Json::parse(unverifiable.out)["errors"], 0);

  const Outcome too_many = finish(ycsb(on(node) + "-p recordcount=500000"));
  EXPECT_EQ(too_many.status, 1);
  EXPECT_THAT(too_many.err, HasSubstr("has no room"));
}

TEST(YcsbOnANode, KillingTheNodeEndsTheRun) {
  MemoryNode node;
  Process client{ycsb(on(node) + kEndless)};
  client.await_line("run 1 sec");
  node.process().signal(SIGKILL);
  const Outcome outcome = client.wait();
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("memory node"));
}

TEST(YcsbOnANode, ProcessesShareTheWorkAndPrintOneReportRunAfterRun) {
  const MemoryNode node;
  const std::string flags = on(node) + "-threads 16 --cores 1 -p dataintegrity=true --json ";
  for (const std::string file : {"workloads/a.properties", "workloads/d.properties"}) {
    Process first{ycsb(flags + "--process 0/2", file)};
    const Json report = report_of(finish(ycsb(flags + "--process 1/2", file)));
    EXPECT_EQ(report_of(first.wait()), report);
    EXPECT_EQ(report["operations"], 2000);
    EXPECT_EQ(report["misses"], 0);
    EXPECT_EQ(report["processes"], 2);
    EXPECT_EQ(report["clients"], 32);
  }
}

TEST(YcsbOnANode, AProcessThatIsKilledEndsTheOthersAndSpoilsNoLaterRun) {
  const MemoryNode node;
  const std::string flags = on(node) + kEndless + "--cores 1 --process-timeout 3 ";
  Process survivor{ycsb(flags + "--process 0/2")};
  Process victim{ycsb(flags + "--process 1/2")};
  victim.await_line("run 1 sec");
  victim.signal(SIGKILL);
  const Outcome outcome = survivor.wait();
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("process 1 has been silent"));

  Process first{ycsb(on(node) + "--process 0/2")};
  EXPECT_EQ(finish(ycsb(on(node) + "--process 1/2")).status, 0);
  EXPECT_EQ(first.wait().status, 0);
}

}  // namespace
}  // namespace pippin::test
