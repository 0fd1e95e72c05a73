#include <algorithm>
#include <cctype>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

#include <fmt/format.h>

#include <pippin/error.h>

#include "apps/commands.h"
#include "apps/help/help.h"
#include "base/files/messages.h"

namespace {

constexpr int kFailed = 1;
constexpr int kBadUsage = 2;

/// `PIPPIN_GID_INDEX` for `gid-index`, and so on.
std::string variable_of(const std::string& flag) {
  std::string name = "PIPPIN_" + flag;
  std::ranges::transform(name, name.begin(), [](unsigned char letter) {
    return static_cast<char>(letter == '-' ? '_' : std::toupper(letter));
  });
  return name;
}

bool has_its_variable_set(const std::string& flag) {
  return std::getenv(variable_of(flag).c_str()) != nullptr;  // NOLINT(concurrency-mt-unsafe)
}

/// Binds each option to its environment variable. CLI11 allows one variable per option, so an
/// option with several names gets the first of their variables that is set.
void add_environment_variables(CLI::App& command) {
  for (CLI::Option* const option : command.get_options()) {
    const std::vector<std::string>& flags = option->get_lnames();
    if (option == command.get_help_ptr() || flags.empty()) continue;
    const auto set = std::ranges::find_if(flags, has_its_variable_set);
    option->envname(variable_of(set == flags.end() ? flags.front() : *set));
  }
}

/// The arguments as CLI11 takes them: in reverse order, and with a second dash added to YCSB's long
/// flags.
std::vector<std::string> arguments_of(int argc, char** argv) {
  std::vector<std::string> arguments{argv + std::min(argc, 1), argv + argc};
  for (std::string& argument : arguments) {
    if (argument == "-threads" || argument == "-target" || argument == "-load") {
      argument.insert(0, "-");
    }
  }
  std::ranges::reverse(arguments);
  return arguments;
}

/// Improves on CLI11's error message, which for a mistyped subcommand says only that a subcommand
/// is required.
std::string explain(const CLI::ParseError& error, CLI::App& app) {
  CLI::App* command = &app;
  while (!command->get_subcommands().empty()) command = command->get_subcommands().front();
  const std::string path = pippin::apps::path_of(*command);
  std::string names;
  for (const CLI::App* const inner : command->get_subcommands({})) {
    pippin::add_with_comma(names, inner->get_name());
  }
  const std::vector<std::string> unknown = app.remaining(/*recurse=*/true);
  if (names.empty() || unknown.empty() || unknown.front().starts_with('-')) {
    return fmt::format("{}; see {} --help", error.what(), path);
  }
  return fmt::format("{} is no subcommand of {}; there are {}", pippin::quote(unknown.front()),
                     path, names);
}

int complain(const char* message, int status) {
  std::fprintf(stderr, "pippin: %s\n", message);
  return status;
}

int run_command(int argc, char** argv) {
  CLI::App app{"Fibers, RDMA and a key-value store on disaggregated memory.", "pippin"};
  app.set_version_flag("--version", "pippin " PIPPIN_VERSION);
  app.require_subcommand(0, 1);
  app.option_defaults()->take_last();  // The last of a repeated flag wins, as in YCSB.
  pippin::apps::add_ycsb_command(app);
  pippin::apps::add_memnode_command(app);
  pippin::apps::add_cluster_command(app);
  pippin::apps::add_serve_command(app);
  pippin::apps::add_kv_command(app);
  pippin::apps::add_fs_command(app);
  pippin::apps::add_inspect_command(app);
  pippin::apps::add_bench_command(app);
  pippin::apps::add_sim_command(app);
  pippin::apps::add_check_command(app);
  pippin::apps::add_nic_command(app);
  pippin::apps::add_doctor_command(app);
  pippin::apps::add_help_commands(app);
  pippin::apps::add_examples(app);
  for (CLI::App* const command : pippin::apps::all_commands(app)) {
    if (command != &app) add_environment_variables(*command);
  }

  try {
    app.parse(arguments_of(argc, argv));
  } catch (const pippin::apps::Exit& exit) {
    return exit.status;
  } catch (const CLI::Success& success) {
    return app.exit(success);
  } catch (const CLI::ParseError& error) {
    return complain(explain(error, app).c_str(), kBadUsage);
  }
  if (!app.get_subcommands().empty()) return 0;
  std::fputs(app.help().c_str(), stderr);
  return kBadUsage;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    const int status = run_command(argc, argv);
    if (std::fflush(stdout) == 0 && std::ferror(stdout) == 0) return status;
    return complain("cannot write the results to standard output", kFailed);
  } catch (const pippin::Error& error) {
    const bool bad_input = error.code() == pippin::Errc::kInvalidArgument;
    return complain(error.what(), bad_input ? kBadUsage : kFailed);
  } catch (const std::exception& error) {
    return complain(error.what(), kFailed);
  }
}
