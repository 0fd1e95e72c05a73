#include "apps/ycsb/report.h"

#include <iostream>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "base/files/messages.h"

namespace pippin::ycsb {
namespace {

using Json = nlohmann::ordered_json;

double ratio(std::uint64_t dividend, std::uint64_t divisor) {
  return divisor == 0 ? 0 : static_cast<double>(dividend) / static_cast<double>(divisor);
}

double microseconds(std::uint64_t nanoseconds) { return ratio(nanoseconds, 1000); }

double mean_microseconds(const Histogram& latency_ns) {
  return microseconds(latency_ns.sum() / std::max<std::uint64_t>(latency_ns.count(), 1));
}

Json to_json(const Tally& tally) {
  const Histogram& latency = tally.latency_ns;
  return {{"operations", tally.operations()},
          {"misses", tally.misses},
          {"errors", tally.errors},
          {"mean_us", mean_microseconds(latency)},
          {"p50_us", microseconds(latency.percentile(50))},
          {"p99_us", microseconds(latency.percentile(99))},
          {"p999_us", microseconds(latency.percentile(99.9))},
          {"max_us", microseconds(latency.max())}};
}

}  // namespace

std::string format_text(const Result& result, const kv::Description& store) {
  std::string text;
  std::string_view section = "OVERALL";
  const auto add = [&](std::string_view measure, const auto& value) {
    text += fmt::format("[{}], {}, {}\n", section, measure, value);
  };
  add("RunTime(ms)", std::chrono::round<std::chrono::milliseconds>(result.elapsed).count());
  add("Throughput(ops/sec)", fmt::format("{:.1f}", result.throughput()));

  for (std::size_t i = 0; i < kOperationKinds; ++i) {
    const Tally& tally = result.by_operation[i];
    const Histogram& latency = tally.latency_ns;
    if (tally.operations() == 0) continue;
    section = kOperationNames[i];
    add("Operations", tally.operations());
    add("AverageLatency(us)", mean_microseconds(latency));
    add("MinLatency(us)", microseconds(latency.min()));
    add("MaxLatency(us)", microseconds(latency.max()));
    add("50thPercentileLatency(us)", microseconds(latency.percentile(50)));
    add("95thPercentileLatency(us)", microseconds(latency.percentile(95)));
    add("99thPercentileLatency(us)", microseconds(latency.percentile(99)));
    add("99.9PercentileLatency(us)", microseconds(latency.percentile(99.9)));
    add("Return=OK", tally.operations() - tally.misses - tally.errors);
    if (tally.misses != 0) add("Return=NOT_FOUND", tally.misses);
    if (tally.errors != 0) add("Return=UNEXPECTED_STATE", tally.errors);
  }

  section = "PIPPIN";
  add("Fabric", store.fabric + (store.simulated ? " (simulated)" : ""));
  add("Index", store.index);
  add("Sync", store.sync);
  add("Processes", result.processes);
  add("Cores", result.cores);
  add("Clients", result.clients);
  const std::uint64_t verbs = result.store.verbs;
  add("VerbsPerOperation", fmt::format("{:.2f}", ratio(verbs, result.overall().operations())));
  add("VerbsPerDoorbell", fmt::format("{:.1f}", ratio(verbs, result.store.doorbells)));
  add("HottestKeyShare", fmt::format("{:.6f}", result.hot_records.hottest_share()));
  return text;
}

std::string format_json(const Result& result, const kv::Description& store, Stage stage) {
  const Tally overall = result.overall();
  Json json{{"phase", name_of(stage)},
            {"fabric", store.fabric},
            {"simulated", store.simulated},
            {"index", store.index},
            {"sync", store.sync},
            {"processes", result.processes},
            {"cores", result.cores},
            {"clients", result.clients},
            {"seconds", std::chrono::duration<double>{result.elapsed}.count()},
            {"ops_per_second", result.throughput()}};
  json.update(to_json(overall));
  json["verbs_per_op"] = ratio(result.store.verbs, overall.operations());
  json["verbs_per_doorbell"] = ratio(result.store.verbs, result.store.doorbells);
  json["hottest_key_share"] = result.hot_records.hottest_share();
  for (const auto& [name, member] : kStoreCounters) json[name] = result.store.*member;
  json["heap_bytes"] = result.store.heap_bytes;

  Json& by_type = json["by_type"] = Json::object();
  for (std::size_t i = 0; i < kOperationKinds; ++i) {
    const Tally& tally = result.by_operation[i];
    if (tally.operations() != 0) by_type[kOperationNames[i]] = to_json(tally);
  }
  return json.dump() + '\n';
}

void print_report(const Result& result, const kv::Description& store, Stage stage, bool json) {
  std::cout << (json ? format_json(result, store, stage) : format_text(result, store));
  if (!std::cout.flush()) {
    throw Error{Errc::kUnavailable, "cannot write the report to standard output"};
  }
}

void judge(const Result& result) {
  const Tally overall = result.overall();
  if (overall.misses != 0) {
    warn(
        fmt::format("{} of {} operations found no record; load with the same recordcount, "
                    "insertorder and zeropadding first",
                    overall.misses, overall.operations()));
  }
  if (overall.errors != 0) {
    throw Error{Errc::kCorrupt,
                fmt::format("{} of {} operations found a value that this workload does not write; "
                            "load with the same dataintegrity, field settings and --history",
                            overall.errors, overall.operations())};
  }
}

}  // namespace pippin::ycsb
