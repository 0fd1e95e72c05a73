#include <cmath>

#include "apps/bench/hex_key.h"
#include "apps/bench/rows.h"
#include "apps/bench/suite.h"
#include "kv/gc/inspection.h"
#include "kv/store/open.h"
#include "rdma/open/fabrics.h"

namespace pippin::bench {
namespace {

constexpr std::array<std::string_view, 3> kStoreWorks{"load", "drift", "stall"};
constexpr std::size_t kKeySize = HexKey::kSize;
constexpr unsigned kFibersPerCore = 32;

struct StoreArguments {
  std::vector<std::string> works{kStoreWorks.begin(), kStoreWorks.end()};
  std::string index = "hash";
  std::uint64_t keys = 10'000'000;
  std::uint64_t value_size = 100;
  std::uint64_t operations = 20'000'000;
  std::uint64_t memory = 0;
  std::uint64_t cores = 1;
  bool json = false;
};

/// Runs `work(number, measurement)` on every fiber of every core, and times the whole.
Measurement on_all_fibers(FunctionRef<void(unsigned, Measurement&)> work) {
  std::vector<Measurement> of_core(core_count());
  const Time start = Clock::now();
  on_each_core([&] {
    FiberGroup fibers{OnFailure::kCancelOthers};
    for (unsigned i = 0; i < kFibersPerCore; ++i) {
      fibers.spawn([&, i] { work(this_core() * kFibersPerCore + i, of_core[this_core()]); });
    }
    fibers.join();
  });
  for (const Measurement& each : std::span{of_core}.subspan(1)) of_core.front() += each;
  of_core.front().seconds = seconds_in(Clock::now() - start);
  return of_core.front();
}

/// Runs and counts an operation, and times one in sixteen.
template <class Operation>
void count_in(Measurement& measurement, Operation operation) {
  if (measurement.operations++ % 16 != 0) return operation();
  const Time before = Clock::now();
  operation();
  measurement.record(Clock::now() - before);
}

runtime::PerCore<kv::Client> open_embedded(const StoreArguments& arguments, std::uint64_t memory,
                                           bool evicts = false) {
  return {"a store",
          kv::client_starter(rdma::open_fabric(rdma::parse_fabric_url("shm://"), {}, memory),
                             {.index = arguments.index, .evict = evicts})};
}

void measure_load(Sheet& sheet, const StoreArguments& arguments) {
  const std::uint64_t needed =
      kv::Store::memory_for(arguments.keys, kKeySize, arguments.value_size, core_count());
  const runtime::PerCore<kv::Client> store =
      open_embedded(arguments, arguments.memory != 0 ? arguments.memory : needed);
  const std::string value(arguments.value_size, 'v');
  const Measurement measurement = on_all_fibers([&](unsigned fiber, Measurement& own) {
    for (std::uint64_t key = fiber; key < arguments.keys;
         key += std::uint64_t{core_count()} * kFibersPerCore) {
      count_in(own, [&] { store.here().write(kv::Operation::kPut, HexKey{key}.view(), value); });
    }
  });
  const kv::Inspection report =
      kv::Inspection::of(store.here().connection(), store.here().heap(), /*verifies=*/false);
  const auto times_payload = [&](std::uint64_t bytes) {
    return static_cast<double>(bytes) / static_cast<double>(report.stores.at(0).payload_bytes);
  };
  sheet.add({{"work", "load"}}, measurement,
            {{"keys", report.stores.at(0).keys},
             {"taken_over_payload", times_payload(report.node_bytes - report.untouched_bytes)},
             {"used_over_payload", times_payload(report.used_bytes())}});
}

/// One fiber's keys. The total size of their records stays fixed while the size of each drifts.
class Drifter {
 public:
  Drifter(kv::Client& client, unsigned number, std::uint64_t budget)
      : client_{client}, random_{number}, budget_{budget}, next_key_{std::uint64_t{number} << 40} {}

  /// Reads, overwrites, inserts or erases. `phase` goes from 0 to 1.
  void step(double phase) {
    constexpr double kSmallest = 16;
    constexpr double kDoublings = 8;
    const double usual = kSmallest * std::exp2(kDoublings * (1 - std::abs(2 * phase - 1)));
    const auto size = static_cast<std::size_t>(
        std::clamp(usual * between(random_, 80, 120) / 100, kSmallest, 4096.0));
    const std::uint64_t choice = random_.below(4);
    if (keys_.empty()) return insert(size);
    std::swap(keys_[random_.below(keys_.size())], keys_.back());
    if (choice == 0) return read(keys_.back());
    if (live_ + bytes_for(size) > budget_) return erase();
    choice == 1 ? insert(size) : overwrite(size);
  }

 private:
  struct Kept {
    std::uint64_t number;
    std::size_t size;
  };

  static std::uint64_t bytes_for(std::size_t size) { return kv::record_size(kKeySize, size); }

  void write(const Kept& key) {
    value_.assign(key.size, static_cast<char>(key.number));
    client_.write(kv::Operation::kPut, HexKey{key.number}.view(), value_);
    live_ += bytes_for(key.size);
  }

  // One key in a thousand is never touched again, so that no part of the heap empties by itself.
  void insert(std::size_t size) {
    const Kept key{next_key_++, size};
    write(key);
    const bool is_cold = random_.below(1000) == 0;
    cold_ += is_cold ? bytes_for(size) : 0;
    if (!is_cold || cold_ > budget_ / 4) keys_.push_back(key);
  }

  void overwrite(std::size_t size) {
    live_ -= bytes_for(std::exchange(keys_.back().size, size));
    write(keys_.back());
  }

  void erase() {
    client_.write(kv::Operation::kErase, HexKey{keys_.back().number}.view(), {});
    live_ -= bytes_for(keys_.back().size);
    keys_.pop_back();
  }

  void read(const Kept& key) {
    if (client_.get(HexKey{key.number}.view(), value_) && value_.size() == key.size &&
        value_.back() == static_cast<char>(key.number)) {
      return;
    }
    fail(Errc::kCorrupt, "the key {} has lost its value", HexKey{key.number}.view());
  }

  kv::Client& client_;
  Random random_;
  std::uint64_t budget_;
  std::uint64_t live_ = 0;
  std::uint64_t cold_ = 0;
  std::uint64_t next_key_;
  std::vector<Kept> keys_;
  std::string value_;
};

void measure_drift(Sheet& sheet, const StoreArguments& arguments) {
  const std::uint64_t memory = arguments.memory != 0 ? arguments.memory : 256 * kMiB;
  const runtime::PerCore<kv::Client> store = open_embedded(arguments, memory);
  const std::uint64_t fibers = std::uint64_t{core_count()} * kFibersPerCore;
  const std::uint64_t each = divide_up(arguments.operations, fibers);
  std::atomic<std::uint64_t> refusals = 0;
  const Measurement measurement = on_all_fibers([&](unsigned fiber, Measurement& own) {
    Drifter drifter{store.here(), fiber, memory / 2 / fibers};
    try {
      for (std::uint64_t i = 0; i < each; ++i) {
        count_in(own, [&] { drifter.step(static_cast<double>(i) / static_cast<double>(each)); });
      }
    } catch (const Error& error) {
      if (error.code() != Errc::kFull) throw;
      ++refusals;
    }
  });
  const kv::Statistics statistics = total_statistics(store);
  const kv::Inspection report =
      kv::Inspection::of(store.here().connection(), store.here().heap(), /*verifies=*/true);
  if (report.fault_count != 0) fail(Errc::kCorrupt, "{}", report.faults.front());
  sheet.add({{"work", "drift"}}, measurement,
            {{"keys", report.stores.at(0).keys},
             {"out_of_memory", refusals.load()},
             {"collections", statistics.collections},
             {"moved_mib", statistics.bytes_moved / kMiB}});
}

/// One client fills a node with small keys, and then writes large values, for which only a
/// compaction can make room. Every call is timed.
void measure_stall(Sheet& sheet, const StoreArguments& arguments, bool evicts) {
  constexpr std::size_t kLargeValue = 10'000;
  const std::uint64_t bytes_per_key =
      kv::SizeClass::at_least(kv::record_size(kKeySize, arguments.value_size)).bytes() +
      (arguments.index == "tree" ? 40 : 20);
  const std::uint64_t memory =
      arguments.memory != 0 ? arguments.memory
                            : round_up(arguments.keys * bytes_per_key / 7 * 8 + 16 * kMiB, kMiB);
  const runtime::PerCore<kv::Client> store = open_embedded(arguments, memory, evicts);
  const auto measure = [&](std::string_view phase, std::uint64_t count, auto operation) {
    Measurement measurement;
    measurement.operations = count;
    const std::uint64_t collections = store.here().statistics().collections;
    const Time start = Clock::now();
    Time before = start;
    Duration longest{};
    for (std::uint64_t i = 0; i < count; ++i) {
      operation(i);
      const Time now = Clock::now();
      measurement.record(now - before);
      longest = std::max(longest, now - std::exchange(before, now));
    }
    measurement.seconds = seconds_in(before - start);
    sheet.add({{"work", fmt::format("stall: {}{}", phase, evicts ? ", evicting" : "")}},
              measurement,
              {{"longest_ms", 1e3 * seconds_in(longest)},
               {"collections", store.here().statistics().collections - collections}});
  };
  std::string value(arguments.value_size, 'v');
  const auto put = [&](std::uint64_t key) {
    store.here().write(kv::Operation::kPut, HexKey{key}.view(), value);
  };
  const std::uint64_t keys = evicts ? arguments.keys / 2 * 3 : arguments.keys;
  measure("load", keys, put);
  if (!evicts) {
    measure("erase", keys / 2, [&](std::uint64_t i) {
      store.here().write(kv::Operation::kErase, HexKey{2 * i}.view(), {});
    });
  }
  value.assign(kLargeValue, 'v');
  measure("large", memory / 3 / kLargeValue, [&](std::uint64_t i) { put(keys + i); });
}

void measure(std::string_view work, Sheet& sheet, const StoreArguments& arguments) {
  if (work == "load") return measure_load(sheet, arguments);
  if (work == "drift") return measure_drift(sheet, arguments);
  for (const bool evicts : {false, true}) measure_stall(sheet, arguments, evicts);
}

}  // namespace

void add_store_suite(CLI::App& suites) {
  const auto arguments = std::make_shared<StoreArguments>();
  CLI::App& command = *suites.add_subcommand(
      "store", "The store's use of memory, as it is loaded and as sizes drift");
  const auto add_number = [&](const char* flag, const char* help, apps::Range range,
                              std::uint64_t& number) {
    apps::add_number_flag(command, flag, fmt::format("{} ({})", help, number), range,
                          [&number](std::uint64_t given) { number = given; });
  };
  add_list(command, "--only", "load, drift, stall, or several", arguments->works,
           [](std::string_view text) { return choose("--only", text, kStoreWorks); });
  command.add_option("--index", arguments->index, "hash or tree")
      ->transform(CLI::IsMember({"hash", "tree"}, CLI::ignore_case).description(""))
      ->type_name("INDEX")
      ->capture_default_str();
  add_number("--keys", "How many keys of 16 bytes to load", {1, 10'000'000'000}, arguments->keys);
  apps::add_size_flag(command, "--value-size", arguments->value_size, "Of their values (100)",
                      {0, kv::kMaxValueSize});
  add_number("--operations", "How many operations the drift takes", {1, 1'000'000'000'000},
             arguments->operations);
  add_number("--cores", "How many cores, each with 32 clients", {1, 1024}, arguments->cores);
  apps::add_size_flag(command, "--memory", arguments->memory,
                      "The size of the node (to suit the load; 256 MiB for the drift)");
  command.add_flag("--json", arguments->json, "Report as one JSON object");
  command.callback([arguments] {
    Sheet sheet{"store"};
    sheet.facts().update(
        {{"fabric", "shm"}, {"index", arguments->index}, {"cores", arguments->cores}});
    sheet.fill_and_print(arguments->json, [&] {
      run({.cores = static_cast<unsigned>(arguments->cores), .stop_on_signal = true}, [&] {
        for (const std::string& work : arguments->works) measure(work, sheet, *arguments);
      });
    });
  });
}

}  // namespace pippin::bench
