#pragma once

#include <string>
#include <vector>

#include <CLI/App.hpp>

#include "apps/common_flags.h"
#include "apps/ycsb/workload/ignored.h"
#include "apps/ycsb/workload/properties.h"
#include "base/files/messages.h"

namespace pippin::ycsb {

/// The flags of any program that runs this driver.
struct Flags {
  std::vector<std::string> files;
  std::vector<std::string> assignments;
  unsigned cores = 0;
  bool json = false;
};

/// Adds `-P`, `-p`, `--cores` and `--json`. `flags` must outlive the parsing.
inline void add_flags(CLI::App& command, Flags& flags) {
  constexpr unsigned kMaxCores = 1024;
  command.add_option("-P,--workload", flags.files, "A workload file; later ones override earlier")
      ->type_name("FILE")
      ->allow_extra_args(false);
  command.add_option("-p,--property", flags.assignments, "Sets a property, overriding the files")
      ->type_name("KEY=VALUE")
      ->allow_extra_args(false);
  apps::add_number_flag(
      command, "--cores", "Cores to run on (all that are available)", {1, kMaxCores},
      [&flags](std::uint64_t cores) { flags.cores = static_cast<unsigned>(cores); });
  command.add_flag("--json", flags.json, "Report as one JSON object");
}

/// Reads the files, then the assignments, and warns of the properties that have no effect.
inline Properties read_properties(const Flags& flags) {
  Properties properties;
  for (const std::string& path : flags.files) properties.read_file(path);
  for (const std::string& assignment : flags.assignments) properties.assign(assignment);
  for (const std::string& warning : describe_ignored(properties)) warn(warning);
  return properties;
}

}  // namespace pippin::ycsb
