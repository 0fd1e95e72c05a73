#include <unistd.h>

#include <iostream>
#include <memory>

#include <CLI/App.hpp>
#include <nlohmann/json.hpp>

#include <pippin/runtime/runtime.h>

#include "apps/commands.h"
#include "apps/common_flags.h"
#include "apps/table.h"
#include "base/files/messages.h"
#include "kv/sync/policy.h"
#include "testing/history/formats.h"
#include "testing/sim/campaign.h"
#include "testing/sim/trial.h"

namespace pippin::sim {
namespace {

struct Arguments {
  Seeds seeds;
  std::optional<std::uint64_t> seed;
  Constraints constraints;
  unsigned jobs = 0;
  std::string history;
  bool json = false;
};

Seeds parse_seeds(std::string_view text) {
  std::string spelled{text};
  if (const std::size_t dots = spelled.find(".."); dots != std::string::npos)
    spelled.replace(dots, 2, "-");
  const std::vector<std::string_view> ends = split(spelled, '-');
  const auto first = ends.size() == 1 ? 1 : parse_integer<std::uint64_t>(trim(ends.front()));
  const auto last = parse_integer<std::uint64_t>(trim(ends.back()));
  if (ends.size() > 2 || !first || !last || *first > *last) {
    fail(Errc::kInvalidArgument,
         "--seeds {}: write a count such as 1000, or a range such as 500..900", quote(text));
  }
  return {*first, *last};
}

auto parse_faults(std::string_view text) {
  decltype(Constraints::faults) faults;
  const std::string lowered = to_lower(trim(text));
  if (lowered == "none") return faults;
  if (lowered == "all") return faults.set();
  for (const std::string_view name : split(lowered, ',')) {
    const auto* const found = std::ranges::find(kFaultNames, trim(name));
    if (found == kFaultNames.end()) {
      fail(Errc::kInvalidArgument,
           "--faults: there is no fault {}; write all or none alone, or some of {}", quote(name),
           with_commas(kFaultNames));
    }
    faults.set(static_cast<std::size_t>(found - kFaultNames.begin()));
  }
  return faults;
}

std::string command_that_replays(std::uint64_t seed, const Constraints& constraints) {
  std::string command = fmt::format("{} sim --seed {}", program_invocation_name, seed);
  if (constraints.subject == Subject::kLocks) command += " --locks";
  if (constraints.subject == Subject::kCluster) command += " --replicated";
  if (!constraints.index.empty()) command += " --index " + constraints.index;
  if (!constraints.sync.empty()) command += " --sync " + constraints.sync;
  if (constraints.faults.all()) return command;
  std::vector<std::string_view> faults;
  for (std::size_t i = 0; i < kFaultNames.size(); ++i) {
    if (constraints.faults[i]) faults.push_back(kFaultNames[i]);
  }
  std::string list = faults.empty() ? "none" : with_commas(faults);
  std::erase(list, ' ');
  return command + " --faults " + list;
}

void print(const Outcome& outcome, const std::string& details, const Arguments& arguments) {
  const std::string replay =
      command_that_replays(outcome.failed_seed.value_or(0), arguments.constraints);
  const Subject subject = arguments.constraints.subject;
  if (arguments.json) {
    nlohmann::ordered_json json{{"passed", !outcome.failed_seed}};
    for (std::size_t i = 0; i < Tally::kEvents; ++i) {
      if (Tally::applies(i, subject)) json[Tally::kNames[i]] = outcome.tally.counts[i];
    }
    if (outcome.failed_seed)
      json.update(
          {{"failed_seed", *outcome.failed_seed}, {"failure", details}, {"replay", replay}});
    std::cout << json.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) << '\n';
  } else if (outcome.failed_seed) {
    std::cout << fmt::format("seed {} failed\n{}replay it with: {}\n", *outcome.failed_seed,
                             details, replay);
  } else {
    apps::Table counts{"><", "  "};
    for (std::size_t i = 0; i < Tally::kEvents; ++i) {
      if (!Tally::applies(i, subject)) continue;
      counts.add_row({std::to_string(outcome.tally.counts[i]), std::string{Tally::kNames[i]}});
    }
    std::cout << details << counts.to_string() << "every seed passed\n";
  }
  if (outcome.failed_seed) throw apps::Exit{1};
}

/// Runs one seed in this process, so that a debugger can follow it.
void run_one(std::uint64_t seed, const Arguments& arguments) {
  std::optional<apps::OutputFile> file;
  if (!arguments.history.empty()) file.emplace(check::kHistoryFile, arguments.history);
  const Report report = run_trial(seed, arguments.constraints);
  if (file && report.history.calls.empty()) {
    fail(Errc::kInvalidArgument,
         "--history: this seed uses transactions, versions, expiry, eviction, dumps or restarts, "
         "which a history cannot hold");
  }
  if (file) file->write([&](std::ostream& out) { check::write_history(report.history, out); });
  print({report.tally, report.failure.empty() ? std::nullopt : std::optional{seed}, {}},
        report.story + report.failure, arguments);
}

void run_many(const Arguments& arguments) {
  if (!arguments.history.empty())
    fail(Errc::kInvalidArgument, "--history is that of one trial; give --seed");
  const bool on_terminal = ::isatty(STDERR_FILENO) == 1;
  const Outcome outcome = run_campaign(arguments.seeds, arguments.constraints,
                                       arguments.jobs != 0 ? arguments.jobs : available_cores(),
                                       [&](std::uint64_t done) {
                                         if (on_terminal)
                                           std::cerr << fmt::format("\r{} seeds", done);
                                       });
  if (on_terminal) std::cerr << "\r\033[K";
  std::string details;
  if (!outcome.death.empty()) {
    details = outcome.death + '\n';
  } else if (outcome.failed_seed) {
    const Report report = run_trial(*outcome.failed_seed, arguments.constraints);
    details = report.story + report.failure;
  }
  print(outcome, details, arguments);
}

void add_flags(CLI::App& command, Arguments& arguments) {
  const auto add = [&](const char* flag, const char* type, const char* help,
                       const std::function<void(const std::string&)>& set) {
    return command.add_option_function<std::string>(flag, set, help)->type_name(type);
  };
  Constraints& constraints = arguments.constraints;
  CLI::Option* const seeds =
      add("--seeds", "N|A..B", "The seeds from 1 to N, or from A to B (1000)",
          [&](const std::string& text) { arguments.seeds = parse_seeds(text); });
  apps::add_number_flag(command, "--seed", "Run this one seed, and tell its story", {0, UINT64_MAX},
                        [&](std::uint64_t seed) { arguments.seed = seed; })
      ->excludes(seeds);
  add("--index", "INDEX", "Only this index (default: any)",
      [&](const std::string& text) { constraints.index = kv::IndexKind::named(text).name; });
  add("--sync", "POLICY", "Only this policy (default: any, and mixes)",
      [&](const std::string& text) { constraints.sync = kv::PolicyChoice::parse(text).name; });
  add("--faults", "LIST",
      "all, none, or some of delay,loss,pause,break,crash,full,clock,stop,power (all)",
      [&](const std::string& text) { constraints.faults = parse_faults(text); });
  apps::add_number_flag(command, "--jobs", "Processes to run seeds in (default: one a core)",
                        {1, 1024},
                        [&](std::uint64_t jobs) { arguments.jobs = static_cast<unsigned>(jobs); });
  command
      .add_option("--history", arguments.history, "With --seed: save its calls for pippin check")
      ->type_name("FILE");
  const auto add_subject = [&](const char* flag, Subject subject, const char* help) {
    return command.add_flag_callback(
        flag, [&constraints, subject] { constraints.subject = subject; }, help);
  };
  add_subject("--replicated", Subject::kCluster, "Try a cluster, whose nodes fail too");
  add_subject("--locks", Subject::kLocks, "Try the lock service in place of the store")
      ->excludes("--index", "--sync", "--history", "--replicated");
  command.add_flag("--json", arguments.json, "Report as one JSON object");
}

}  // namespace
}  // namespace pippin::sim

void pippin::apps::add_sim_command(CLI::App& app) {
  const auto arguments = std::make_shared<sim::Arguments>();
  CLI::App& command =
      *app.add_subcommand("sim", "Test the store or the locks under simulated races and faults");
  sim::add_flags(command, *arguments);
  command.callback([arguments] {
    if (arguments->seed) return sim::run_one(*arguments->seed, *arguments);
    sim::run_many(*arguments);
  });
}
