#pragma once

#include <cstdint>
#include <string>

#include <CLI/App.hpp>

#include <pippin/rdma/options.h>

// Flags that several subcommands share. What they write to must outlive the parsing.
namespace pippin::apps {

/// Adds `--memory SIZE`.
CLI::Option* add_memory_flag(CLI::App& command, std::uint64_t& bytes, const std::string& help);

/// Adds `--metrics ADDR`.
void add_metrics_flag(CLI::App& command, std::string& address);

/// Adds `--secret-file` and the flags that choose and tune an RDMA device.
void add_fabric_flags(CLI::App& command, rdma::Options& options);

}  // namespace pippin::apps
