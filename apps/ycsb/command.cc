#include <memory>
#include <optional>
#include <string>

#include <CLI/App.hpp>

#include "apps/commands.h"
#include "apps/common_flags.h"
#include "apps/ycsb/benchmark.h"
#include "apps/ycsb/driver/team.h"
#include "apps/ycsb/flags.h"
#include "apps/ycsb/page.h"
#include "apps/ycsb/report.h"
#include "apps/ycsb/workload/settings.h"
#include "base/files/messages.h"

namespace pippin::ycsb {
namespace {

struct Arguments {
  Flags flags;
  Setup setup;
  std::optional<std::string> threads;
  std::optional<std::string> target;
  std::optional<std::string> seed;
  std::optional<std::string> process;
  std::string page;
  std::string phase;
  bool load = false;
  bool transact = false;
};

Stages stages_of(const Arguments& arguments) {
  const bool load = arguments.load || arguments.phase == "load";
  const bool run = arguments.transact || arguments.phase == "run";
  if (load && run) refuse("choose one phase, or leave out --phase, -load and -t to do both");
  if (load) return Stages::kLoad;
  return run ? Stages::kRun : Stages::kLoadAndRun;
}

WorkPart parse_process(std::string_view text) {
  const std::size_t slash = text.find('/');
  const std::optional<std::uint64_t> index = parse_count(text.substr(0, slash));
  const std::optional<std::uint64_t> count = parse_count(text.substr(slash + 1));
  if (!index || !count || *index >= *count || *count > Team::kMaxProcesses) {
    refuse(R"(--process "{}": expected I/N, with I from 0 to N-1 and N at most {}, such as 0/2)",
           escape(text), Team::kMaxProcesses);
  }
  return {static_cast<unsigned>(*index), static_cast<unsigned>(*count)};
}

Setup setup_of(const Arguments& arguments, Stages stages) {
  Setup setup = arguments.setup;
  setup.runtime.cores = arguments.flags.cores;
  if (arguments.process) setup.process = parse_process(*arguments.process);

  const std::string url = to_lower(trim(setup.fabric));
  if (url == kEmbedded || url == std::string{kEmbedded} + '/') setup.fabric = kEmbedded;
  if (url.starts_with("sim://")) setup.fabric = url;

  if (setup.store.fabric.prefault && setup.fabric != kEmbedded)
    warn("ignoring --prefault: it is only for the embedded node of shm://");

  constexpr std::string_view kRemedy = "start `pippin memnode`, and give its URL as --fabric";
  if (!setup.is_embedded()) {
    if (setup.store.memory != 0) warn("ignoring --memory: a separate memory node has its own size");
    setup.store.memory = 0;
  } else if (arguments.process) {
    refuse("--process needs a memory node that the processes share; {}", kRemedy);
  } else if (stages == Stages::kRun) {
    warn(fmt::format("nothing is loaded, because {} is a new store; leave out the phase, or {}",
                     escape(setup.fabric), kRemedy));
  } else if (stages == Stages::kLoad) {
    warn(fmt::format("the records on {} end with this process; to keep them, {}",
                     escape(setup.fabric), kRemedy));
  }
  return setup;
}

void execute(const Arguments& arguments) {
  Properties properties = read_properties(arguments.flags);
  if (arguments.threads) properties.set("threadcount", *arguments.threads, "-threads");
  if (arguments.target) properties.set("target", *arguments.target, "-target");
  if (arguments.seed) properties.set("seed", *arguments.seed, "--seed");
  const Workload workload = read_workload(properties, stages_of(arguments));

  std::optional<apps::OutputFile> page;
  if (!arguments.page.empty()) page.emplace(kPageFile, arguments.page);
  const Measurement measured = run_benchmark(workload, setup_of(arguments, workload.stages));
  print_report(*measured.result, measured.store, measured.stage, arguments.flags.json);
  if (page) page->write([&](std::ostream& out) { out << format_page(measured, workload); });
  judge(*measured.result);
}

void add_own_flags(CLI::App& command, Arguments& arguments) {
  Setup& setup = arguments.setup;
  command
      .add_option("--threads", arguments.threads, "Or -threads: clients, as fibers (default: 1)")
      ->type_name("N");
  command.add_option("--target", arguments.target, "Or -target: operations a second to aim for")
      ->type_name("OPS");
  command.add_flag("-s,--status", setup.status, "Print status lines on standard error");
  command.add_option("--phase", arguments.phase, "Do only this phase (default: load, then run)")
      ->transform(CLI::IsMember({"load", "run"}, CLI::ignore_case).description(""))
      ->type_name("PHASE");
  command.add_flag("--load", arguments.load, "Or -load: the same as --phase load");
  command.add_flag("-t", arguments.transact, "The same as --phase run");

  command
      .add_option("--fabric", setup.fabric,
                  "shm:// (embedded), sim://, or the URL of a memory node or a cluster")
      ->type_name("URL")
      ->capture_default_str();
  command.add_option("--store", setup.store.name, "Which of the memory node's stores")
      ->type_name("NAME")
      ->capture_default_str();
  command
      .add_option(
          "--index", setup.store.index,
          "hash, tree or array (default: the store's; for a new one, tree if the workload scans)")
      ->type_name("INDEX");
  command
      .add_option("--sync", setup.store.sync,
                  "auto, cider, mcs, spin or optimistic, with options such as +combine")
      ->type_name("POLICY")
      ->capture_default_str();
  apps::add_size_flag(command, "--memory", setup.store.memory,
                      "The size of the embedded memory node (default: from the workload)");
  command.add_flag("--prefault", setup.store.fabric.prefault,
                   "Touch all of the embedded memory node before the run");
  apps::add_metrics_flag(command, setup.runtime.metrics);
  apps::add_busy_poll_flag(command, setup.runtime.busy_poll);
  command.add_option("--seed", arguments.seed, "Fixes the requests; on sim://, the whole run")
      ->type_name("N");
  command.add_option("--report", arguments.page, "Also write the report as a page of HTML")
      ->type_name("FILE");
  command.add_option("--history", setup.history, "Record every call, for pippin check")
      ->type_name("FILE");

  command
      .add_option("--process", arguments.process,
                  "Be process I, counting from 0, of N that share the work and the report")
      ->type_name("I/N");
  apps::add_duration_flag(command, "--process-timeout", setup.process_timeout,
                          "How long to wait for a process that is absent or silent (30s)");
  apps::add_fabric_flags(command, setup.store.fabric);
}

}  // namespace
}  // namespace pippin::ycsb

void pippin::apps::add_ycsb_command(CLI::App& app) {
  const auto arguments = std::make_shared<ycsb::Arguments>();
  CLI::App& command = *app.add_subcommand("ycsb", "Run a YCSB workload on the store");
  ycsb::add_flags(command, arguments->flags);
  ycsb::add_own_flags(command, *arguments);
  command.callback([arguments] { ycsb::execute(*arguments); });
}
