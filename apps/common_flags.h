#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include <CLI/App.hpp>

#include <pippin/rdma/options.h>
#include <pippin/sched/time.h>

// Flags that several subcommands share. The variables that they set must outlive the parsing.
namespace pippin::apps {

struct Range {
  std::uint64_t least;
  std::uint64_t most;
};

/// Parses a decimal integer; leading zeros do not mean octal. Throws an error that names `flag`.
std::uint64_t parse_number(std::string_view flag, std::string_view text, Range range);

/// The same for a size, which may have a unit.
std::uint64_t parse_byte_count(std::string_view flag, std::string_view text, Range range);

CLI::Option* add_number_flag(CLI::App& command, const std::string& flag, const std::string& help,
                             Range range, const std::function<void(std::uint64_t)>& set);

/// Parses a duration from 1 µs to `longest`, such as `90`, `1.5s`, `20ms` or `2min`. Throws an
/// error that names `flag`.
Duration parse_duration(std::string_view flag, std::string_view text, Duration longest);

/// Adds a flag for a duration, which is rounded up to the unit of `time`.
template <class Time>
CLI::Option* add_duration_flag(CLI::App& command, const std::string& flag, Time& time,
                               const std::string& help, Duration longest = std::chrono::hours{24}) {
  const auto parse = [flag, &time, longest](const std::string& text) {
    time = std::chrono::ceil<Time>(parse_duration(flag, text, longest));
  };
  return command.add_option_function<std::string>(flag, parse, help)->type_name("TIME");
}

/// The text of a file, without white space at its ends. Throws `Errc::kInvalidArgument`.
std::string read_secret(const std::string& path, std::string_view kind = "secret");

/// Throws unless `url` names a memory node that another process serves.
void check_is_separate_node(const std::string& url);

/// Adds a flag for a size, such as `512MiB`.
CLI::Option* add_size_flag(CLI::App& command, const std::string& flag, std::uint64_t& bytes,
                           const std::string& help, Range range = {1, UINT64_MAX});

/// Returns `lease` in whole seconds. Throws unless etcd can grant such a lease.
std::chrono::seconds whole_lease(Duration lease);

/// Adds `--metrics ADDR`.
void add_metrics_flag(CLI::App& command, std::string& address);

/// For servers: keeps SIGHUP, or a write to a log pipe with no reader, from killing the process.
void outlive_the_terminal();

/// Adds `--busy-poll`.
void add_busy_poll_flag(CLI::App& command, bool& busy_poll);

/// Adds the flags for an etcd that uses TLS.
void add_etcd_flags(CLI::App& command, rdma::Options& options);

/// Adds the etcd flags, `--secret-file`, and the flags that choose and tune an RDMA device.
void add_fabric_flags(CLI::App& command, rdma::Options& options);

}  // namespace pippin::apps
