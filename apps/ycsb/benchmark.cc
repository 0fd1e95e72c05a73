#include "apps/ycsb/benchmark.h"

#include <algorithm>
#include <cstring>
#include <type_traits>

#include <fmt/core.h>

#include <pippin/error.h>

#include "apps/ycsb/driver.h"
#include "apps/ycsb/progress.h"
#include "apps/ycsb/sizing.h"
#include "apps/ycsb/store_database.h"
#include "apps/ycsb/team.h"

namespace pippin::ycsb {
namespace {

Options runtime_options(const Workload& workload, const Setup& setup) {
  Options options = setup.runtime;
  options.cores =
      std::min(options.cores != 0 ? options.cores : available_cores(), workload.clients);
  options.first_cpu = setup.process.index * options.cores;
  options.stop_on_signal = true;
  return options;
}

kv::Store open_store(const Workload& workload, const Records& records, const Setup& setup) {
  const Footprint footprint = footprint_of(workload, records);
  kv::Options options = setup.store;
  if (setup.fabric == kEmbedded) {
    options.keys = footprint.keys;
    if (options.memory == 0) {
      options.memory = kv::Store::memory_for(footprint.records, footprint.key_size,
                                             footprint.value_size, core_count());
    }
  } else {
    // This store outlives the command. Other commands may load the rest of the records, later runs
    // may insert more, and teams keep a few keys of their own.
    constexpr std::uint64_t kSpareKeys = 100'000;
    options.keys = footprint.keys + (workload.record_count - workload.insert_count) +
                   workload.record_count / 2 + kSpareKeys;
  }

  kv::Store store = kv::Store::open(setup.fabric, options);
  if (store.description().keys < footprint.least_keys) {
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
                                const StoreDatabase& database, Team& team) {
  Driver driver{workload, database.records, stage, setup.process};
  team.line_up();

  Progress progress{driver, stage,
                    setup.status ? std::optional{workload.status_interval} : std::nullopt};
  const kv::Statistics before = database.store.statistics();
  const std::unique_ptr<Result> result = driver.run(database, [&] {
    team.check();
    progress.update();
  });
  result->store = database.store.statistics();
  for (const auto& [name, member] : kStoreCounters) result->store.*member -= before.*member;
  progress.finish(*result);
  return merge_with_team(*result, team);
}

}  // namespace

Measurement run_benchmark(const Workload& workload, const Setup& setup) {
  const Records records{workload.fields};
  Measurement measurement;
  run(runtime_options(workload, setup), [&] {
    const StoreDatabase database{open_store(workload, records, setup), records};
    measurement.store = database.store.description();
    Team team{database.store, setup.process, setup.process_timeout};
    try {
      team.agree_on(describe_shared_settings(workload));
      if (workload.stages == Stages::kLoadAndRun) {
        perform(Stage::kLoad, workload, setup, database, team);
      }
      measurement.stage = workload.stages == Stages::kLoad ? Stage::kLoad : Stage::kRun;
      measurement.result = perform(measurement.stage, workload, setup, database, team);
    } catch (const std::exception& failure) {
      team.resign(failure.what());
      throw;
    }
  });
  return measurement;
}

}  // namespace pippin::ycsb
