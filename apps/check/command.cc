#include <iostream>
#include <memory>
#include <set>

#include <CLI/App.hpp>

#include "apps/commands.h"
#include "apps/common_flags.h"
#include "base/fail.h"
#include "base/files/text_file.h"
#include "testing/history/checker.h"
#include "testing/history/formats.h"

namespace pippin::check {
namespace {

constexpr std::size_t kLargestFile = std::size_t{6} << 30;

struct Arguments {
  std::vector<std::string> files;
  Duration time_limit = std::chrono::minutes{1};
};

History read_files(const std::vector<std::string>& files) {
  History all;
  std::set<std::int64_t> processes;
  for (const std::string& file : files) {
    History part = parse_history(read_text_file(file, kLargestFile), file);
    if (part.processes != std::ssize(files) || !processes.insert(part.process).second) {
      if (part.processes == 1) {
        fail(Errc::kInvalidArgument, "{} is a whole history; check it by itself", quote(file));
      }
      fail(Errc::kInvalidArgument,
           "{} is of process {}/{}; give one file for each process of the run", quote(file),
           part.process, part.processes);
    }
    all.start =
        processes.size() == 1 || part.start == all.start ? part.start : History::Start::kUnknown;
    for (; !part.calls.empty(); part.calls.pop_front())
      add_call(all, std::move(part.calls.front()), file);
  }
  return all;
}

void execute(const Arguments& arguments) {
  const History history = read_files(arguments.files);
  const Finding finding = examine(history, Deadline::clock::now() + arguments.time_limit);
  std::cout << describe(finding, history);
  if (finding.verdict == Verdict::kNotLinearizable) throw apps::Exit{1};
  if (finding.verdict == Verdict::kUndecided) throw apps::Exit{3};
}

}  // namespace
}  // namespace pippin::check

void pippin::apps::add_check_command(CLI::App& app) {
  const auto arguments = std::make_shared<check::Arguments>();
  CLI::App& command = *app.add_subcommand("check", "Tell whether a history is linearizable");
  command.footer("Exit status: 0 linearizable, 1 not, 2 unreadable, 3 undecided.");
  command
      .add_option("HISTORY", arguments->files,
                  "From pippin ycsb --history, one for each process of a run; or from Jepsen")
      ->type_name("FILE")
      ->take_all()
      ->required();
  add_duration_flag(command, "--time-limit", arguments->time_limit,
                    "How long to search before saying undecided (60s)");
  command.callback([arguments] { check::execute(*arguments); });
}
