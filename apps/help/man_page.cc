#include <map>

#include <fmt/format.h>

#include "apps/help/help.h"
#include "base/text.h"

namespace pippin::apps {
namespace {

/// Many commands have these flags, so the page describes them once.
constexpr std::string_view kSharedGroup = "Fabric";

constexpr std::string_view kOpening = R"(.TH PIPPIN 1 "" "{}" "User Commands"
.nh
.ad l
.SH NAME
pippin \- servers, benchmarks and checkers of a runtime for fibers and RDMA
.SH SYNOPSIS
.B pippin
.I COMMAND
.RI [ OPTION ...]
.br
.B pippin \-\-version
.SH DESCRIPTION
{}
Results go to standard output, and progress and logs to standard error.
Every command takes \fB\-\-help\fR.
.TP
.I SIZE
Bytes, or with a unit that is a power of 1,024: 512MiB, 4G, 4gb.
.TP
.I TIME
Seconds, or with one of the units us, ms, s, min, h and d.
.TP
.I ADDR
PORT, which is on loopback, or HOST:PORT.
.TP
.I URL
shm:// inside the process, shm://NAME on this host, tcp://HOST:PORT, verbs://HOST:PORT over RDMA,
etcd://HOST:PORT/NAME for a cluster, or sim:// in the simulator.
.TP
.I LIST
Values with commas between them.
.SH COMMANDS
)";

constexpr std::string_view kClosing = R"(.SH ENVIRONMENT
Each long option has a variable, such as \fBPIPPIN_GID_INDEX\fR for \fB\-\-gid\-index\fR.
The option overrides it.
\fBPIPPIN_SECRET\fR is the cluster secret.
.SH EXIT STATUS
0 if it is done, 1 if it failed, and 2 for bad usage or input.
.SH SEE ALSO
The manual, in \fIdocs\fR of the sources or in \fI/usr/share/doc/pippin\fR.
)";

/// Escapes `text` so that roff prints it literally, even at the start of a line.
std::string roff(std::string_view text) {
  std::string escaped = "\\&";
  for (const char letter : text) {
    escaped += letter == '\\' ? "\\e" : letter == '-' ? "\\-" : std::string(1, letter);
  }
  return escaped;
}

std::string entry_for(const CLI::Option& option) {
  std::vector<std::string> names;
  for (const std::string& name : option.get_snames()) names.push_back('-' + name);
  for (const std::string& name : option.get_lnames()) names.push_back("--" + name);
  const bool has_value = !option.get_positional() && option.get_items_expected_max() != 0;
  const std::string usual = option.get_default_str();
  return fmt::format(".TP\n\\fB{}\\fR \\fI{}\\fR\n{}{}{}\n",
                     roff(names.empty() ? option.get_name() : with_commas(names)),
                     roff(has_value ? option.get_type_name() : ""), roff(option.get_description()),
                     usual.empty() ? "" : " (" + roff(usual) + ')',
                     option.get_required() ? " (required)" : "");
}

}  // namespace

std::string man_page(CLI::App& root) {
  std::string page = fmt::format(kOpening, root.version(), roff(root.get_description()));
  std::map<std::string, std::string> shared_entries;
  for (CLI::App* const command : all_commands(root)) {
    if (command == &root) continue;
    page += fmt::format(".SS {}\n{}.\n", path_of(*command), roff(command->get_description()));
    std::vector<std::string> shared;
    for (const CLI::Option* const option : command->get_options()) {
      if (option->get_group() == kSharedGroup) {
        shared.push_back(option->get_name());
        shared_entries[shared.back()] = entry_for(*option);
      } else if (option != command->get_help_ptr()) {
        page += entry_for(*option);
      }
    }
    if (!shared.empty()) page += ".PP\nOf the fabric options: " + roff(with_commas(shared)) + ".\n";
    if (!command->get_subcommands({}).empty()) continue;
    const std::string footer = command->get_footer();
    for (const std::string_view line : split(footer, '\n')) page += ".PP\n" + roff(line) + '\n';
  }
  page += ".SH FABRIC OPTIONS\n";
  for (const auto& [name, entry] : shared_entries) page += entry;
  return page.append(kClosing);
}

}  // namespace pippin::apps
