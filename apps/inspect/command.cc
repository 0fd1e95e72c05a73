#include <iostream>
#include <memory>

#include <nlohmann/json.hpp>

#include <pippin/pippin.h>

#include "apps/commands.h"
#include "apps/common_flags.h"
#include "apps/table.h"
#include "base/text.h"
#include "kv/gc/inspection.h"
#include "rdma/open/scoped_connection.h"
#include "runtime/per_core.h"

namespace pippin::apps {
namespace {

using kv::Inspection;

struct InspectArguments {
  std::string url;
  rdma::Options fabric;
  bool quick = false;
  bool compacts = false;
  bool json = false;
};

/// The fraction of free memory that lies outside the largest contiguous free range.
double fragmentation_of(const Inspection& report) {
  const std::uint64_t free = report.untouched_bytes + report.listed_bytes;
  const std::uint64_t largest = std::max(report.untouched_bytes, report.largest_gap);
  return free == 0 ? 0 : 1 - static_cast<double>(largest) / static_cast<double>(free);
}

std::string as_json(const Inspection& report, bool verified) {
  using Json = nlohmann::ordered_json;
  Json stores = Json::array();
  for (const Inspection::OfStore& store : report.stores) {
    stores.push_back({{"name", store.name},
                      {"index", store.index},
                      {"evicts", store.evicts},
                      {"keys", store.keys},
                      {"expiring_keys", store.expiring_keys},
                      {"intents", store.intents},
                      {"payload_bytes", store.payload_bytes},
                      {"record_bytes", store.record_bytes},
                      {"index_bytes", store.index_bytes}});
  }
  const Json whole{{"format", "pippin-inspect"},
                   {"version", 1},
                   {"node_bytes", report.node_bytes},
                   {"table_bytes", report.table_bytes()},
                   {"used_bytes", report.used_bytes()},
                   {"listed_bytes", report.listed_bytes},
                   {"unlisted_bytes", report.unlisted_bytes()},
                   {"untouched_bytes", report.untouched_bytes},
                   {"gaps", report.gaps},
                   {"largest_gap_bytes", report.largest_gap},
                   {"fragmentation", fragmentation_of(report)},
                   {"collections", report.collections},
                   {"stores", stores},
                   {"verified", verified},
                   {"fault_count", report.fault_count},
                   {"faults", report.faults}};
  return whole.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n';
}

std::string as_table(const Inspection& report, bool verified) {
  std::string text;
  Table shares{"<>><", "  "};
  const auto add_share = [&](std::string what, std::uint64_t bytes, std::string note) {
    const double percent =
        100 * static_cast<double>(bytes) / static_cast<double>(report.node_bytes);
    shares.add_row(
        {std::move(what), format_size(bytes), fmt::format("{:.1f}%", percent), std::move(note)});
  };
  text += fmt::format("memory node of {}, after {} collections\n", format_size(report.node_bytes),
                      report.collections);
  add_share("used", report.used_bytes(), "records and indexes");
  add_share(
      "listed", report.listed_bytes,
      fmt::format("free, in {} gaps of up to {}", report.gaps, format_size(report.largest_gap)));
  add_share("unlisted", report.unlisted_bytes(),
            "free in a client's hands, or awaiting a collection");
  add_share("untouched", report.untouched_bytes, "free, in one piece");
  add_share("tables", report.table_bytes(), "locks, maps and other fixed areas");
  text += shares.to_string();
  text += fmt::format(
      "fragmentation: {:.1f}% of the listed and untouched memory is outside its largest piece\n",
      100 * fragmentation_of(report));
  for (const Inspection::OfStore& store : report.stores) {
    text += fmt::format(
        "store {}: {} index{}; {}, {} with an expiry; {} held by transactions\n"
        "  keys and values {}, records {}, index {}\n",
        quote(store.name), store.index, store.evicts ? ", evicts" : "", counted(store.keys, "key"),
        store.expiring_keys, store.intents, format_size(store.payload_bytes),
        format_size(store.record_bytes), format_size(store.index_bytes));
  }
  if (report.stores.empty()) text += "no stores\n";
  for (const std::string& fault : report.faults) text += "fault: " + fault + '\n';
  if (report.fault_count != 0) return text + counted(report.fault_count, "fault") + '\n';
  return text + (verified ? "indexes and heap agree\n" : "records not verified\n");
}

void inspect(const InspectArguments& arguments) {
  check_is_separate_node(arguments.url);
  Inspection report;
  run({.cores = 1, .pin = false, .stop_on_signal = true}, [&] {
    const rdma::ScopedConnection connection{arguments.url, arguments.fabric};
    report =
        Inspection::of(*connection, {.verifies = !arguments.quick, .compacts = arguments.compacts});
  });
  std::cout << (arguments.json ? as_json : as_table)(report, !arguments.quick);
  if (report.fault_count != 0) throw Exit{1};
}

}  // namespace

void add_inspect_command(CLI::App& app) {
  const auto arguments = std::make_shared<InspectArguments>();
  CLI::App& command =
      *app.add_subcommand("inspect", "Show how a memory node is used, and verify its stores");
  command.add_option("URL", arguments->url, "shm://NAME or verbs://HOST:PORT")
      ->envname("PIPPIN_FABRIC")
      ->required();
  command.add_flag("--quick", arguments->quick, "Count the records, without verifying them");
  command.add_flag("--compact", arguments->compacts, "First free and pack what can be");
  command.add_flag("--json", arguments->json, "Report as one JSON object");
  add_fabric_flags(command, arguments->fabric);
  command.callback([arguments] { inspect(*arguments); });
}

}  // namespace pippin::apps
