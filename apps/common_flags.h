#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include <CLI/App.hpp>

#include <pippin/rdma/options.h>
#include <pippin/sched/time.h>

// Flags that several subcommands share. What they write to must outlive the parsing.
namespace pippin::apps {

struct Range {
  std::uint64_t least;
  std::uint64_t most;
};

/// Reads a whole number as decimal, whatever zeros lead it. Throws, naming `flag`.
std::uint64_t parse_number(std::string_view flag, std::string_view text, Range range);

CLI::Option* add_number_flag(CLI::App& command, const std::string& flag, const std::string& help,
                             Range range, const std::function<void(std::uint64_t)>& set);

/// Adds a flag for a time of up to `longest`, such as `90`, `1.5s`, `20ms` or `2min`.
void add_duration_flag(CLI::App& command, const std::string& flag, Duration& duration,
                       const std::string& help, Duration longest = std::chrono::hours{24});

/// The text of a file, without white space at its ends. Throws `Errc::kInvalidArgument`.
std::string read_secret(const std::string& path, std::string_view kind = "secret");

/// Throws unless `url` names a memory node that another process serves.
void check_is_separate_node(const std::string& url);

/// Adds a flag for a size above 0, such as `512MiB`.
CLI::Option* add_size_flag(CLI::App& command, const std::string& flag, std::uint64_t& bytes,
                           const std::string& help);

/// Throws unless etcd can grant it.
std::chrono::seconds whole_lease(Duration lease);

/// Adds `--metrics ADDR`.
void add_metrics_flag(CLI::App& command, std::string& address);

/// Adds the flags for an etcd that uses TLS.
void add_etcd_flags(CLI::App& command, rdma::Options& options);

/// Adds those, `--secret-file` and the flags that choose and tune an RDMA device.
void add_fabric_flags(CLI::App& command, rdma::Options& options);

}  // namespace pippin::apps
