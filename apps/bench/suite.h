#pragma once

#include <string>
#include <vector>

#include <CLI/App.hpp>
#include <nlohmann/json.hpp>

#include <pippin/runtime/runtime.h>

#include "apps/bench/measurement.h"
#include "apps/common_flags.h"
#include "base/text.h"
#include "rdma/fabric.h"

// What the suites of `pippin bench` share.
namespace pippin::bench {

using Json = nlohmann::ordered_json;

/// The results of a suite: facts about the whole, and a row for each point.
class Sheet {
 public:
  explicit Sheet(std::string_view suite);

  Json& facts() { return facts_; }

  /// Limits the table to these columns. The other figures appear only in the JSON report.
  void show_only(std::vector<std::string> columns) { columns_ = std::move(columns); }

  /// The row shows `settings`, then the rate and the latencies, then `extras`.
  void add(Json settings, const Measurement& measurement, const Json& extras = Json::object());

  /// For a point that has no latencies.
  void add_row(Json row);

  /// Calls `measure`, then prints the sheet. If `measure` throws, still prints the rows so far.
  void fill_and_print(bool as_json, FunctionRef<void()> measure);

 private:
  std::string as_table() const;

  Json facts_;
  std::vector<std::string> columns_;
  Json points_ = Json::array();
};

/// The flags of every suite but `cider`.
struct CommonArguments {
  void add_flags(CLI::App& command);

  Duration window = std::chrono::milliseconds{300};
  bool json = false;
};

/// The flags of a suite that runs on a fabric.
struct FabricArguments : CommonArguments {
  void add_flags(CLI::App& command);

  /// Notes the fabric in the sheet, and runs `main` on cores that suit it.
  void run(Sheet& sheet, FunctionRef<void()> main);

  std::string fabric = "shm://";
  rdma::Options options;
  unsigned cores = 1;
  std::string metrics;
};

/// Adds a flag for several values, with commas between them.
template <class T, class Parse>
void add_list(CLI::App& command, const std::string& flag, const std::string& help,
              std::vector<T>& items, Parse parse) {
  const auto set = [&items, parse](const std::string& text) {
    items.clear();
    for (const std::string_view item : split(text, ',')) items.emplace_back(parse(item));
  };
  command.add_option_function<std::string>(flag, set, help)->type_name("LIST");
}

template <class Number>
void add_number_list(CLI::App& command, const std::string& flag, const std::string& help,
                     std::vector<Number>& numbers, apps::Range range) {
  add_list(command, flag, help, numbers,
           [=](std::string_view text) { return apps::parse_number(flag, text, range); });
}

/// Returns the element of `choices` that `text` names. If there is none, throws an error that names
/// `flag`.
std::string choose(std::string_view flag, std::string_view text,
                   std::span<const std::string_view> choices);

// Each adds its subcommand to `pippin bench`.
void add_cider_suite(CLI::App& suites);
void add_sched_suite(CLI::App& suites);
void add_verbs_suite(CLI::App& suites);
void add_lock_suite(CLI::App& suites);
void add_echo_suite(CLI::App& suites);
void add_serialize_suite(CLI::App& suites);
void add_rpc_suite(CLI::App& suites);
void add_udp_suite(CLI::App& suites);
void add_serve_suite(CLI::App& suites);
void add_stages_suite(CLI::App& suites);
void add_cluster_suite(CLI::App& suites);
void add_fs_suite(CLI::App& suites);
void add_store_suite(CLI::App& suites);
void add_calls_suite(CLI::App& suites);
void add_tpcc_suite(CLI::App& suites);
void add_tatp_suite(CLI::App& suites);
void add_bank_suite(CLI::App& suites);

}  // namespace pippin::bench
