#include "apps/ycsb/driver/driver.h"

#include <functional>
#include <map>
#include <mutex>

#include <gmock/gmock.h>

#include <pippin/pippin.h>

#include "tests/apps/ycsb/helpers.h"
#include "tests/support/expect_error.h"

namespace pippin::ycsb {
namespace {

using namespace std::chrono_literals;

/// A map behind a lock. Every call lets other clients overtake it first, some of them many times.
class MapDatabase {
 public:
  bool read(std::string_view key, std::string& value) {
    const auto lock = enter();
    ++reads;
    const auto found = values.find(key);
    if (found != values.end()) value = found->second;
    return found != values.end();
  }

  void insert(std::string_view key, std::string_view value) {
    const auto lock = enter();
    values.emplace(key, value);
  }

  bool update(std::string_view key, std::string_view /*value*/) {
    const auto lock = enter();
    ++whole_updates;
    return values.contains(key);
  }

  Outcome update_field(std::string_view key, const FieldUpdate& /*update*/) {
    const auto lock = enter();
    ++field_updates;
    return values.contains(key) ? Outcome::kOk : Outcome::kMiss;
  }

  std::map<std::string, std::string, std::less<>> values;
  std::uint64_t reads = 0;
  std::uint64_t whole_updates = 0;
  std::uint64_t field_updates = 0;
  std::function<void(std::uint64_t call)> on_call = [](std::uint64_t) {};

 private:
  std::unique_lock<std::mutex> enter() {
    const std::uint64_t call = calls_++;
    on_call(call);
    for (int turns = call % 61 == 0 ? 20 : 1; turns > 0; --turns) yield();
    return std::unique_lock{mutex_};
  }

  std::atomic<std::uint64_t> calls_ = 0;
  std::mutex mutex_;
};

class DriverTest : public testing::Test {
 protected:
  /// Performs a stage on two cores, and returns the tally of all its operations.
  Tally perform(const Workload& workload, Stage stage, WorkPart process = {}) {
    const Records records{workload.fields};
    run({.cores = 2}, [&] {
      result_ = Driver{workload, records, stage, process}.run(database_, [] {});
    });
    return result_->overall();
  }

  Tally load_and_run(std::initializer_list<std::string_view> assignments) {
    const Workload workload = workload_with(assignments);
    perform(workload, Stage::kLoad);
    return perform(workload, Stage::kRun);
  }

  std::uint64_t count(Operation operation) const {
    return result_->by_operation.at(static_cast<std::size_t>(operation)).operations();
  }

  MapDatabase database_;
  std::unique_ptr<Result> result_;
};

TEST_F(DriverTest, ProcessesLoadEachRecordOfTheRangeOnce) {
  const Workload workload =
      workload_with({"threadcount=7", "insertorder=ordered", "insertstart=100", "insertcount=101"});
  std::uint64_t inserts = 0;
  for (unsigned i = 0; i < 3; ++i) inserts += perform(workload, Stage::kLoad, {i, 3}).operations();
  EXPECT_EQ(inserts, 101);
  EXPECT_EQ(database_.values.size(), 101);
  EXPECT_EQ(database_.values.begin()->first, "user100");
  EXPECT_EQ(database_.values.rbegin()->first, "user200");
}

TEST_F(DriverTest, ARunDoesExactlyItsOperationsInTheirProportions) {
  const Tally tally =
      load_and_run({"threadcount=33", "operationcount=20011", "readproportion=4",
                    "updateproportion=3", "insertproportion=2", "readmodifywriteproportion=1"});
  EXPECT_EQ(tally.operations(), 20'011);
  EXPECT_EQ(result_->clients, 33);
  EXPECT_NEAR(count(Operation::kRead), 8000, 400);
  EXPECT_NEAR(count(Operation::kUpdate), 6000, 400);
  EXPECT_EQ(database_.values.size(), 1000 + count(Operation::kInsert));
  EXPECT_EQ(database_.reads, count(Operation::kRead) + count(Operation::kReadModifyWrite));
  EXPECT_EQ(database_.field_updates,
            count(Operation::kUpdate) + count(Operation::kReadModifyWrite));
}

TEST_F(DriverTest, AnUpdateIsBlindOnlyIfItWritesEveryField) {
  load_and_run({"writeallfields=true"});
  load_and_run({"fieldcount=1"});
  EXPECT_GT(database_.whole_updates, 0);
  EXPECT_EQ(database_.field_updates, 0);
}

TEST_F(DriverTest, ReadsOfTheLatestRecordsNeverOvertakeTheirInserts) {
  const Tally tally = load_and_run({"threadcount=100", "operationcount=30000", "fieldlength=1",
                                    "insertproportion=0.5", "requestdistribution=latest"});
  EXPECT_EQ(tally.misses, 0);
}

TEST(Inserts, ARecordExistsOnceItAndAllBeforeItAreFinished) {
  Inserts inserts{100, 2};
  Inserts::Lane slow{inserts, 0};
  Inserts::Lane fast{inserts, 1};
  const auto existing = [&] {
    for (Inserts::Lane* lane : {&slow, &fast, &slow, &fast}) lane->publish();
    return inserts.existing();
  };
  const Inserts::Lane::InsertBatch batch = slow.batch();
  EXPECT_EQ(slow.take(1), 100);
  EXPECT_EQ(fast.take(1), 101);
  fast.finish_one(fast.batch());
  EXPECT_EQ(existing(), 100);
  slow.finish_one(batch);
  EXPECT_EQ(existing(), 102);
}

TEST_F(DriverTest, ProcessesInsertDifferentRecordsAndReadOnlyThoseThatExist) {
  const Workload workload =
      workload_with({"threadcount=4", "insertproportion=1", "requestdistribution=latest"});
  std::uint64_t records = perform(workload, Stage::kLoad).operations();
  for (unsigned i = 0; i < 3; ++i) {
    EXPECT_EQ(perform(workload, Stage::kRun, {i, 3}).misses, 0);
    records += count(Operation::kInsert);
  }
  EXPECT_EQ(database_.values.size(), records);
}

TEST_F(DriverTest, TheTimeLimitEndsARunWithoutAnOperationCount) {
  EXPECT_GT(load_and_run({"operationcount=0", "maxexecutiontime=1"}).operations(), 0);
  EXPECT_GE(result_->elapsed, 1s);
}

TEST_F(DriverTest, ATargetSpreadsTheOperationsOverTime) {
  EXPECT_EQ(load_and_run({"threadcount=2000", "target=5000"}).operations(), 1000);
  EXPECT_GE(result_->elapsed, 199ms);
}

TEST_F(DriverTest, WithATargetAStallCountsAgainstEveryOperationThatItDelays) {
  database_.on_call = [](std::uint64_t call) {
    if (call < 2) sleep_for(200ms);
  };
  const Tally tally = perform(workload_with({"threadcount=2", "target=10000"}), Stage::kRun);
  EXPECT_GE(Duration{tally.latency_ns.percentile(50)}, 100ms);
}

TEST(Driver, OneFailureEndsAnEndlessRunOnEveryCore) {
  for (const std::string_view target : {"target=0", "target=200"}) {
    const Workload workload = workload_with({"operationcount=1e15", "threadcount=100", target});
    MapDatabase database;
    database.on_call = [](std::uint64_t call) {
      if (call == 20) throw Error{Errc::kFull, "no room"};
    };
    const Records records{workload.fields};
    const auto drive = [&] { Driver{workload, records, Stage::kRun}.run(database, [] {}); };
    EXPECT_THAT([&] { run({.cores = 2}, drive); }, test::FailsWith(Errc::kFull, "no room"));
  }
}

}  // namespace
}  // namespace pippin::ycsb
