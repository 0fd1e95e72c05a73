#include "apps/ycsb/benchmark.h"

#include <algorithm>
#include <cstring>
#include <set>
#include <type_traits>

#include <fmt/format.h>

#include <pippin/error.h>

#include "apps/ycsb/driver/driver.h"
#include "apps/ycsb/driver/progress.h"
#include "apps/ycsb/driver/recorder.h"
#include "apps/ycsb/driver/store_database.h"
#include "apps/ycsb/driver/team.h"
#include "apps/ycsb/workload/sizing.h"
#include "base/files/messages.h"
#include "testing/history/formats.h"

namespace pippin::ycsb {
namespace {

Options runtime_options(const Workload& workload, const Setup& setup) {
  Options options = setup.runtime;
  if (setup.is_simulated()) {
    options.simulation_seed = workload.seed;
    // Four clients per core, as in CIDER's evaluation. The count does not depend on the machine.
    if (options.cores == 0) options.cores = std::min((workload.clients + 3) / 4, 128U);
  }
  options.cores =
      std::min(options.cores != 0 ? options.cores : available_cores(), workload.clients);
  options.first_cpu = setup.process.index * options.cores;
  options.stop_on_signal = true;
  return options;
}

kv::Store open_store(const Workload& workload, const Records& records, const Setup& setup) {
  const Footprint footprint = footprint_of(workload, records);
  kv::Options options = setup.store;
  if (workload.needs_order && options.index.empty()) options.index = "tree";
  if (setup.is_embedded()) {
    // A simulated core writes far less in a round of reclamation than a real one.
    const unsigned cores = setup.is_simulated() ? core_count() / 8 + 1 : core_count();
    const std::size_t stamp = setup.history.empty() ? 0 : Recorder::kStampSize;
    if (options.memory == 0) {
      options.memory = kv::Store::memory_for(footprint.records, footprint.key_size,
                                             footprint.value_size + stamp, cores);
    }
    // An index with integer keys also needs slots for the record numbers that are not loaded.
    options.keys = footprint.keys + workload.record_count - workload.insert_count;
  } else {
    // This store outlives the command. Other commands may load the rest of the records, later runs
    // may insert more, and teams keep a few keys of their own.
    constexpr std::uint64_t kSpareKeys = 100'000;
    options.keys = footprint.keys + (workload.record_count - workload.insert_count) +
                   workload.record_count / 2 + kSpareKeys;
  }

  if (options.fabric.prefault) show_progress("touching the memory");
  kv::Store store = kv::Store::open(setup.fabric, options);
  if (options.fabric.prefault) show_progress("");
  if (workload.share_of(Operation::kScan) > 0 && !store.description().ordered) {
    refuse("scans need the tree index; the {} index keeps no order", store.description().index);
  }
  if (store.description().keys != 0 && store.description().keys < footprint.least_keys) {
    throw Error{Errc::kFull,
                fmt::format("the store on this memory node was created for {} keys, and the "
                            "workload needs {}; restart the node, or lower recordcount",
                            store.description().keys, footprint.least_keys)};
  }
  return store;
}

std::unique_ptr<Result> merge_with_team(const Result& own, Team& team) {
  static_assert(std::is_trivially_copyable_v<Result>);
  auto total = std::make_unique<Result>();
  const auto part = std::make_unique<Result>();
  for (const std::string& bytes :
       team.exchange({reinterpret_cast<const char*>(&own), sizeof own})) {
    if (bytes.size() != sizeof own) {
      throw Error{Errc::kIncompatible, "the processes run different versions of pippin"};
    }
    std::memcpy(part.get(), bytes.data(), bytes.size());
    *total += *part;
  }
  return total;
}

std::unique_ptr<Result> perform(Stage stage, const Workload& workload, const Setup& setup,
                                const StoreDatabase& database, Recorder* recorder, Team& team) {
  Driver driver{workload, database.records, stage, setup.process};
  team.line_up();

  Progress progress{driver, stage,
                    setup.status ? std::optional{workload.status_interval} : std::nullopt};
  const kv::Statistics before = database.store.statistics();
  const auto watch = [&] {
    team.check();
    progress.update();
  };
  const std::unique_ptr<Result> result =
      recorder != nullptr ? driver.run(*recorder, watch) : driver.run(database, watch);
  result->store = database.store.statistics();
  for (const auto& [name, member] : kStoreCounters) result->store.*member -= before.*member;
  progress.finish(*result);
  return merge_with_team(*result, team);
}

/// An index with integer keys takes the record numbers as keys, unhashed and unpadded. It cannot
/// hold the keys through which a `Team` communicates, so only one process may run.
void adapt_to_index(const kv::Description& store, const Setup& setup, Workload& workload) {
  if (!store.integer_keys) return;
  if (setup.process.count != 1) refuse("--process cannot be used with --index {}", store.index);
  workload.hashed_keys = false;
  workload.zero_padding = 1;
}

/// Tells the team why this process is leaving, when an exception unwinds the stack. This is done in
/// a destructor because a canceled fiber can use the store only while it unwinds.
struct LeaveOnFailure {
  ~LeaveOnFailure() {
    if (std::uncaught_exceptions() != 0) team.resign(reason);
  }

  Team& team;
  std::string reason = "it was stopped by a signal";
};

std::string policies_of(Team& team, const std::string& own) {
  const std::vector<std::string> all = team.exchange(own);
  return with_commas(std::set<std::string>{all.begin(), all.end()});
}

Measurement measure(Workload& workload, const Setup& setup,
                    std::vector<check::History>& histories) {
  const Records records{workload.fields};
  const StoreDatabase database{open_store(workload, records, setup), records};
  Measurement measurement{.store = database.store.description(), .result = nullptr};
  adapt_to_index(measurement.store, setup, workload);
  std::optional<Recorder> recorder;
  if (!setup.history.empty()) {
    recorder.emplace(database, setup.is_simulated() ? 0 : fresh_seed(),
                     std::uint64_t{setup.process.index} * core_count(), histories);
  }

  Team team{database.store, setup.process, setup.process_timeout};
  const auto perform_stage = [&](Stage stage) {
    measurement.stage = stage;
    measurement.result =
        perform(stage, workload, setup, database, recorder ? &*recorder : nullptr, team);
  };
  LeaveOnFailure leave_on_failure{team};
  try {
    team.agree_on(describe_shared_settings(workload) +
                  (recorder ? "history=true\n" : "history=false\n"));
    measurement.store.sync = policies_of(team, measurement.store.sync);
    if (workload.stages != Stages::kRun) perform_stage(Stage::kLoad);
    if (workload.stages != Stages::kLoad) perform_stage(Stage::kRun);
  } catch (const std::exception& failure) {
    leave_on_failure.reason = failure.what();
    throw;
  }
  return measurement;
}

check::History merge(std::vector<check::History> of_core, const Setup& setup) {
  using Start = check::History::Start;
  check::History all{.start = setup.is_embedded() ? Start::kAbsent : Start::kUnknown,
                     .process = setup.process.index,
                     .processes = setup.process.count};
  for (check::History& history : of_core) {
    for (; !history.calls.empty(); history.calls.pop_front())
      all.calls.push_back(std::move(history.calls.front()));
  }
  return all;
}

}  // namespace

Measurement run_benchmark(Workload workload, const Setup& setup) {
  if (setup.is_simulated() && workload.seed == 0) workload.seed = 1;
  std::optional<apps::OutputFile> file;
  if (!setup.history.empty()) {
    if (workload.insert_count + workload.operation_count > check::History::kMaxCalls) {
      refuse("a history is limited to {} calls; lower recordcount or operationcount",
             check::History::kMaxCalls);
    }
    if (workload.fields.largest_record() + Recorder::kStampSize > kv::kMaxValueSize) {
      refuse(
          "--history adds {} bytes to each value, which is then past the limit of 64 MiB; lower "
          "fieldlength",
          Recorder::kStampSize);
    }
    file.emplace(check::kHistoryFile, setup.history);
  }

  Measurement measurement;
  std::vector<check::History> histories;
  std::exception_ptr failure;
  try {
    run(runtime_options(workload, setup),
        [&] { measurement = measure(workload, setup, histories); });
  } catch (const Error&) {
    failure = std::current_exception();  // Write the history first: a failed run needs it most.
  }
  const check::History history = merge(std::move(histories), setup);
  if (file && !(failure && history.calls.empty()))
    file->write([&](std::ostream& out) { check::write_history(history, out); });
  if (failure) std::rethrow_exception(failure);
  return measurement;
}

}  // namespace pippin::ycsb
